-- Lets `login` scan the columns `key` of `root` and its descendants, as prerequisites_grants.sql does.
CREATE OR REPLACE FUNCTION seawall.grant_key_columns(login name, root oid, key name[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $body$
DECLARE
    login_oid oid := (SELECT oid FROM pg_roles WHERE rolname = login AND NOT rolsuper);
    target record;
BEGIN
    FOR target IN
        SELECT c.* FROM seawall.list_descendants(root) descendant, LATERAL (
            SELECT oid::regclass AS name, relnamespace, (
                SELECT string_agg(quote_ident(attname), ', ') FROM pg_attribute
                WHERE attrelid = descendant AND attname = ANY (key) AND attnum > 0 AND NOT EXISTS (
                    SELECT FROM aclexplode(attacl) WHERE grantee = login_oid AND privilege_type = 'SELECT')) AS columns
            FROM pg_class WHERE oid = descendant AND relkind IN ('r', 'p') AND relpersistence = 'p' OFFSET 0) c
        WHERE login_oid IS NOT NULL AND columns IS NOT NULL
    LOOP
        IF NOT has_schema_privilege(login_oid, target.relnamespace, 'USAGE') THEN
            PERFORM seawall.try_ddl(format('GRANT USAGE ON SCHEMA %s TO %I', target.relnamespace::regnamespace, login),
                                    target.name);
        END IF;
        PERFORM seawall.try_ddl(format('GRANT SELECT (%s) ON %s TO %I', target.columns, target.name, login), target.name);
    END LOOP;
END
$body$
