-- A relation with its direct and indirect parents.
CREATE OR REPLACE FUNCTION seawall.list_ancestors(leaf oid) RETURNS SETOF oid
LANGUAGE sql STABLE ROWS 1 AS $body$
    WITH RECURSIVE ancestors(oid) AS (
        SELECT leaf
        UNION ALL SELECT unnest(ARRAY(SELECT inhparent FROM pg_inherits WHERE inhrelid = oid)) FROM ancestors)
    TABLE ancestors
$body$
