-- Returns a text that changes whenever the result of credential_roles.sql might, and which of the
-- functions in the schema seawall may be called. A standby's snapshot proves nothing, so its text
-- is NULL. The last column is the server's time in microseconds.
--
-- Any role with CREATE on the database could define functions of these names. They are called only
-- if they run as their owner, and only an administrator can replace them. Verifiers are
-- accepted only from an owner who can read the real ones.
WITH callable AS (
    SELECT proname
    FROM pg_proc
    JOIN pg_namespace namespace ON namespace.oid = pronamespace
    WHERE nspname = 'seawall' AND proname IN ('read_verifiers', 'read_cache_secret')
      AND pronargs = 0 AND prosecdef
      AND has_schema_privilege(namespace.oid, 'USAGE') AND has_function_privilege(pg_proc.oid, 'EXECUTE')
      AND (proname <> 'read_verifiers' OR has_table_privilege(proowner, 'pg_authid', 'SELECT'))
      AND NOT EXISTS (SELECT FROM pg_roles
                      WHERE oid IN (proowner, nspowner) AND NOT (rolsuper OR rolcreaterole OR rolreplication))
)
SELECT CASE WHEN NOT pg_is_in_recovery() THEN
           concat_ws('/', pg_current_snapshot(), extract(epoch FROM pg_conf_load_time()),
                     (SELECT count(*) FROM pg_roles WHERE rolvaliduntil < now()))
       END,
       'read_verifiers' IN (TABLE callable),
       'read_cache_secret' IN (TABLE callable),
       (extract(epoch FROM clock_timestamp()) * 1000000)::bigint
