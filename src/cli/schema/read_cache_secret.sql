-- Returns NULL to any other login, and after a restore that did not refresh the materialized view.
CREATE OR REPLACE FUNCTION seawall.read_cache_secret() RETURNS bytea
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $body$
BEGIN
    IF EXISTS (SELECT FROM jsonb_each(seawall.get_configurations()) WHERE value->>'login' = session_user)
       AND (SELECT relispopulated FROM pg_class WHERE oid = to_regclass('seawall.cache_secret')) THEN
        RETURN (SELECT secret FROM seawall.cache_secret);
    END IF;
    RETURN NULL;
END
$body$
