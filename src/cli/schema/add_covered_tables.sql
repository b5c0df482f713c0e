-- Publishes the tables that a prefix covers in the hierarchy of `changed`, and grants their key columns.
CREATE OR REPLACE FUNCTION seawall.add_covered_tables(publication name, login name, covered_tables jsonb, changed oid)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $body$
DECLARE
    covered record;
BEGIN
    -- `subtree` is the part of the covered table's hierarchy that the change can affect.
    FOR covered IN
        SELECT c.oid, c.relkind, subtree, ARRAY(SELECT jsonb_array_elements_text(item->'key'))::name[] AS key
        FROM (SELECT ancestor, changed FROM seawall.list_ancestors(changed) ancestor
              UNION SELECT descendant, descendant FROM seawall.list_descendants(changed) descendant) related(oid, subtree)
        CROSS JOIN LATERAL (
            SELECT oid, relname, relkind, (SELECT nspname FROM pg_namespace WHERE oid = relnamespace)
            FROM pg_class WHERE oid = related.oid AND relkind IN ('r', 'p') AND relpersistence = 'p' OFFSET 0) c,
        jsonb_array_elements(covered_tables->c.relname::text) item
        -- A name without a schema means the table in public, or else the only one of that name.
        WHERE CASE WHEN item->>'schema' IS NOT NULL THEN c.nspname = (item->>'schema')::name
                   ELSE c.nspname = 'public' OR NOT EXISTS (
                       SELECT FROM pg_class other
                       WHERE other.relname = c.relname AND other.oid <> c.oid AND other.oid >= 16384
                         AND other.relkind IN ('r', 'p', 'v', 'm', 'f') AND other.relpersistence <> 't') END
    LOOP
        IF covered.relkind = 'p' THEN
            PERFORM seawall.publish_table(publication, covered.oid);
        ELSE
            PERFORM seawall.publish_table(publication, descendant)
            FROM seawall.list_descendants(covered.subtree) descendant
            WHERE (SELECT relkind = 'r' AND relpersistence = 'p' FROM pg_class WHERE oid = descendant);
        END IF;
        PERFORM seawall.grant_key_columns(login, covered.subtree, covered.key);
    END LOOP;
END
$body$
