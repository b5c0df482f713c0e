-- Adds `target` to `publication`, unless its writes would then fail.
CREATE OR REPLACE FUNCTION seawall.publish_table(publication name, target regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $body$
BEGIN
    IF seawall.is_published(publication, target) OR NOT seawall.is_publishable(target) THEN
        RETURN;
    END IF;
    IF NOT seawall.try_ddl(format('ALTER PUBLICATION %I ADD TABLE ONLY %s', publication, target), target) THEN
        RETURN;
    END IF;
    -- The lock on `target` does not exclude DDL on a partition. DDL that starts now waits for that
    -- lock in remove_unsafe_tables; DDL that is uncommitted, or has just committed, is detected here.
    IF (SELECT relkind FROM pg_class WHERE oid = target) = 'p' AND EXISTS (
           SELECT relation FROM pg_locks
           WHERE mode = 'AccessExclusiveLock' AND granted AND pid IS DISTINCT FROM pg_backend_pid()
             AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
           INTERSECT SELECT seawall.list_descendants(target)) THEN
        RAISE WARNING 'seawall: % is not published, because another transaction is changing a partition', target
            USING HINT = 'Run seawall setup.';
    ELSIF seawall.is_publishable(target) THEN
        RETURN;
    END IF;
    PERFORM seawall.unpublish_table(publication, target);
END
$body$
