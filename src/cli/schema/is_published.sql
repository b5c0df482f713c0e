-- Whether `publication` lists `target` itself.
CREATE OR REPLACE FUNCTION seawall.is_published(publication name, target oid) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $body$
BEGIN
    RETURN EXISTS (SELECT FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid
                   WHERE prrelid = target AND pubname = publication);
END
$body$
