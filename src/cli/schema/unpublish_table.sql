-- Removes `target` from `publication`, and returns whether it was there.
CREATE OR REPLACE FUNCTION seawall.unpublish_table(publication name, target regclass) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '50ms' AS $body$
DECLARE
    statement text := format('ALTER PUBLICATION %I DROP TABLE ONLY %s', publication, target);
    can_edit_catalog boolean := has_table_privilege('pg_publication_rel', 'DELETE');
    error_message text := seawall.execute_ddl(statement, target,
        CASE WHEN can_edit_catalog THEN clock_timestamp() + '100ms' ELSE 'infinity' END);
    member_oid oid;
BEGIN
    IF error_message IS NULL OR NOT seawall.is_published(publication, target) THEN
        RETURN error_message IS NULL;
    END IF;
    -- Another transaction holds the lock. Waiting would prolong the migration's own locks or deadlock,
    -- and returning would make writes fail, so this deletes the catalog rows that the statement would
    -- have deleted. The DDL that fired the trigger has already invalidated the relation's cache.
    IF can_edit_catalog THEN
        DELETE FROM pg_publication_rel
        WHERE prrelid = target AND prpubid = (SELECT oid FROM pg_publication WHERE pubname = publication)
        RETURNING oid INTO member_oid;
        DELETE FROM pg_depend WHERE classid = 'pg_publication_rel'::regclass AND objid = member_oid;
        RETURN true;
    END IF;
    RAISE WARNING 'seawall: UPDATE and DELETE on % will fail: %', target, error_message
        USING HINT = format('Run %s;', statement);
    RETURN false;
END
$body$
