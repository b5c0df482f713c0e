-- In an sql_drop event: the relations that were dropped, or that lost a column, constraint, replica
-- identity index or partition. A NULL element stands for the other objects that the statement named.
CREATE OR REPLACE FUNCTION seawall.find_dropped_relations() RETURNS oid[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $body$
BEGIN
    RETURN ARRAY(
        WITH dropped AS (SELECT * FROM pg_event_trigger_dropped_objects() WHERE NOT is_temporary),
        relations AS (
            SELECT objid FROM dropped WHERE classid = 'pg_class'::regclass AND object_type !~ 'index|toast')
        TABLE relations
        UNION
        SELECT unnest(ARRAY(
            SELECT oid FROM pg_class WHERE relname = address_names[2]::name
              AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = address_names[1]::name)))
        FROM dropped WHERE object_type = 'table constraint'
        UNION
        -- The catalog no longer records the table of a dropped index,
        SELECT oid FROM pg_class c
        WHERE EXISTS (SELECT FROM dropped WHERE object_type = 'index' AND (original OR normal))
          AND relreplident = 'i' AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisreplident)
        UNION
        -- or the parent of a dropped partition, which this transaction has locked. The parent matters
        -- if it is unpublished, because that partition may have been the reason.
        SELECT partrelid FROM pg_partitioned_table
        WHERE EXISTS (SELECT FROM dropped WHERE object_type = 'table')
          AND CASE WHEN NOT EXISTS (SELECT FROM pg_publication_rel WHERE prrelid = partrelid) THEN partrelid IN (
              SELECT relation FROM pg_locks WHERE pid = pg_backend_pid() AND mode = 'AccessExclusiveLock') END
        UNION
        SELECT NULL FROM dropped WHERE original AND (classid <> 'pg_class'::regclass OR object_type = 'index'));
END
$body$
