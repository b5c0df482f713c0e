-- Prerequisites on the server, on Seawall's login and on the configured roles.
SELECT 10 AS step, 'warning' AS severity,
       format('wal_level is %s, so row changes cannot be followed and only until_expiry prefixes '
              'will be cached', current_setting('wal_level')) AS message,
       'Run ALTER SYSTEM SET wal_level = logical; and restart PostgreSQL. On a managed server, turn '
       'on its logical replication parameter, such as rds.logical_replication.' AS fix
FROM config WHERE needs_change_stream AND current_setting('wal_level') <> 'logical'
UNION ALL
SELECT 20, 'fixable', format('the role %I does not exist', name), format('CREATE ROLE %I LOGIN', name)
FROM login WHERE oid IS NULL
UNION ALL
SELECT 90, 'info', format('the role %I is new and has no password', name),
       format('Give it one in psql with \password %I, unless pg_hba.conf asks it for none.', name)
FROM login WHERE oid IS NULL
UNION ALL
SELECT 20, 'error', format('the role %I may not log in', name),
       format('Run ALTER ROLE %I LOGIN; or name another user in postgres =.', name)
FROM login WHERE NOT rolcanlogin
UNION ALL
-- A configuration that needs no change stream must also work if the admin cannot grant this.
SELECT 21, 'fixable', format('the role %I may not start replication', name),
       format(CASE WHEN is_rds AND NOT admin_is_superuser THEN 'GRANT rds_replication TO %I'
                   ELSE 'ALTER ROLE %I REPLICATION' END, name)
FROM login, config WHERE NOT can_replicate AND (needs_change_stream OR admin_is_superuser)
UNION ALL
SELECT 22, 'fixable', format('the role %I may not connect to this database', name),
       format('GRANT CONNECT ON DATABASE %I TO %I', current_database(), name)
FROM login WHERE NOT has_database_privilege(grantee, current_database(), 'CONNECT')
UNION ALL
SELECT 23, 'fixable', format('the role %I may not call %s', name, p.oid::regprocedure),
       format('GRANT EXECUTE ON FUNCTION %s TO %I', p.oid::regprocedure, name)
FROM login, pg_proc p
WHERE p.proname IN ('pg_control_system', 'pg_logical_emit_message')
  AND p.pronamespace = 'pg_catalog'::regnamespace
  AND NOT has_function_privilege(grantee, p.oid, 'EXECUTE')
UNION ALL
SELECT 23, 'warning', format('the role %I may not use %s, which Bloom filter scans need', name, object),
       format('Run GRANT %s ON %s TO %I; or set bloom = off.', privilege, object, name)
FROM login, config, LATERAL (VALUES
    ('USAGE', 'LANGUAGE plpgsql', has_language_privilege(grantee, 'plpgsql', 'USAGE')),
    ('SELECT', 'pg_locks', has_table_privilege(grantee, 'pg_locks', 'SELECT')),
    ('EXECUTE', 'FUNCTION pg_terminate_backend',
     has_function_privilege(grantee, 'pg_terminate_backend'::regproc, 'EXECUTE'))
) required(privilege, object, is_granted)
WHERE NOT is_granted AND (document->'prefixes') @> '[{"has_filter": true}]'
UNION ALL
SELECT 24, 'error', format('roles: the role %I does not exist', name),
       'List the roles that your applications log in as; \du in psql shows them.'
FROM roles WHERE oid IS NULL
UNION ALL
-- Version 0.1.0 granted the configured roles to the login, and logged that in the publication's comment.
SELECT 25, CASE WHEN is_logged THEN 'fixable' ELSE 'info' END,
       format('the role %I is a member of %s, which Seawall does not need', login.name, m.roleid::regrole),
       format(CASE WHEN is_logged THEN '%s' ELSE 'Unless a node of version 0.1.0 still uses it, run %s;' END,
              format('REVOKE %s FROM %I', m.roleid::regrole, login.name)
                  || CASE WHEN version >= 160000 THEN format(' GRANTED BY %s', m.grantor::regrole) ELSE '' END)
FROM config, login JOIN pg_auth_members m ON m.member = login.oid, LATERAL (
    SELECT EXISTS (
        SELECT FROM publication, unnest(ARRAY['', ' WITH SET TRUE']) options
        WHERE strpos(obj_description(publication.oid, 'pg_publication'),
                     format('seawall setup ran: GRANT %s TO %I%s;', m.roleid::regrole, login.name, options)) > 0)
) log(is_logged)
WHERE m.roleid::regrole::text <> 'rds_replication'
