-- Removes from `publication` each table under `changed` whose writes would fail. A partition is
-- published through its ancestors, so those are removed too.
CREATE OR REPLACE FUNCTION seawall.remove_unsafe_tables(publication name, covered_tables jsonb, changed oid)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $body$
DECLARE
    target regclass;
BEGIN
    FOR target IN
        SELECT DISTINCT ancestor
        FROM (SELECT descendant FROM seawall.list_descendants(changed) descendant
              WHERE (SELECT is_unsafe FROM seawall.get_replica_identity(descendant)) OFFSET 0) unsafe,
             seawall.list_ancestors(descendant) ancestor
        WHERE (SELECT (oid = descendant OR relkind = 'p')
                      AND (covered_tables ? relname OR seawall.is_published(publication, oid))
               FROM pg_class WHERE oid = ancestor)
        ORDER BY 1
    LOOP
        -- An uncommitted transaction may have published it, or one that an old snapshot does not show.
        IF current_setting('transaction_isolation') = 'read committed'
           AND NOT EXISTS (SELECT FROM pg_class, seawall.list_lock_holders(oid) WHERE oid = target AND relkind = 'p')
        THEN
            CONTINUE WHEN NOT seawall.is_published(publication, target);
        END IF;
        IF seawall.unpublish_table(publication, target) THEN
            RAISE WARNING 'seawall: % is no longer cached, because it has no usable replica identity', target
                USING HINT = 'Give it and its partitions a primary key, or run seawall setup.';
        END IF;
    END LOOP;
END
$body$
