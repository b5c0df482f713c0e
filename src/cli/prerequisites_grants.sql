-- The privileges that Seawall's login needs to scan key columns for Bloom filters.
SELECT DISTINCT 34, 'fixable',
       format('the role %I may not use the schema %s', login.name, c.relnamespace::regnamespace),
       format('GRANT USAGE ON SCHEMA %s TO %I', c.relnamespace::regnamespace, login.name)
FROM key_columns k JOIN pg_class c ON c.oid = k.attrelid, login
WHERE NOT has_schema_privilege(login.grantee, c.relnamespace, 'USAGE')
UNION ALL
SELECT 35, 'fixable', format('the role %I may not read the key of %s', login.name, attrelid::regclass),
       format('GRANT SELECT (%s) ON %s TO %I', string_agg(quote_ident(attname), ', ' ORDER BY attnum),
              attrelid::regclass, login.name)
FROM key_columns, login
WHERE NOT coalesce(login.rolsuper, false)
  AND NOT EXISTS (SELECT FROM aclexplode(attacl) acl WHERE acl.grantee = login.oid AND privilege_type = 'SELECT')
GROUP BY attrelid, login.name
