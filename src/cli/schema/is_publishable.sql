-- Whether writes to a table, and to its partitions, succeed while it is published.
CREATE OR REPLACE FUNCTION seawall.is_publishable(target oid) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $body$
BEGIN
    IF (SELECT relkind FROM pg_class WHERE oid = target) <> 'p' THEN
        RETURN (SELECT NOT is_unsafe FROM seawall.get_replica_identity(target));
    END IF;
    RETURN NOT EXISTS (
        SELECT FROM seawall.list_descendants(target) partition
        WHERE (SELECT is_unsafe FROM seawall.get_replica_identity(partition)));
END
$body$
