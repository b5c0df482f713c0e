-- Lets the logins of `configurations` call the read_ functions, and revokes every other privilege
-- in the schema seawall, including those from ALTER DEFAULT PRIVILEGES.
    IF schema_state = 'writable' THEN
        FOR statement IN
            WITH objects(name, owner, acl, login_privilege) AS (
                SELECT 'SCHEMA seawall', nspowner, nspacl, 'USAGE' FROM pg_namespace WHERE nspname = 'seawall'
                UNION ALL
                SELECT format('FUNCTION %s', oid::regprocedure), proowner,
                       coalesce(proacl, acldefault('f', proowner)), CASE WHEN proname ~ '^read_' THEN 'EXECUTE' END
                FROM pg_proc WHERE pronamespace = 'seawall'::regnamespace
                UNION ALL
                SELECT 'TABLE seawall.cache_secret', relowner, relacl, NULL
                FROM pg_class WHERE oid = to_regclass('seawall.cache_secret')),
            expected(name, grantee, privilege) AS (
                SELECT name, r.oid, login_privilege
                FROM objects, jsonb_each(configurations) c JOIN pg_roles r ON r.rolname = c.value->>'login'
                WHERE login_privilege IS NOT NULL AND r.oid <> owner),
            actual AS (
                SELECT name, grantee, privilege_type FROM objects, aclexplode(acl) WHERE grantee <> owner)
            SELECT format('REVOKE %s ON %s FROM %s CASCADE', string_agg(privilege_type, ', '), name,
                          CASE WHEN grantee = 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
            FROM (TABLE actual EXCEPT TABLE expected) extra GROUP BY name, grantee
            UNION ALL
            SELECT format('GRANT %s ON %s TO %s', privilege, name, grantee::regrole)
            FROM (TABLE expected EXCEPT TABLE actual) missing
            ORDER BY 1
        LOOP
            EXECUTE statement;
            executed := executed || statement;
        END LOOP;
    END IF;
