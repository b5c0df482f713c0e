-- A relation with its partitions and inheritance children. Unlike pg_partition_tree, it takes no lock.
CREATE OR REPLACE FUNCTION seawall.list_descendants(root oid) RETURNS SETOF oid
LANGUAGE sql STABLE ROWS 1 AS $body$
    WITH RECURSIVE descendants(oid) AS (
        SELECT root
        UNION ALL SELECT unnest(ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = oid)) FROM descendants)
    TABLE descendants
$body$
