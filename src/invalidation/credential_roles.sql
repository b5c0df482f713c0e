-- Returns one row for each role. It continues a WITH clause that defines `verifiers` and
-- `cache_secret`. pg_hba.conf can select a method by role membership, so memberships count as
-- configuration.
configuration AS MATERIALIZED (
    SELECT hashtextextended(concat_ws('/', extract(epoch FROM pg_conf_load_time()), count(*),
                                      sum(hashtextextended(roleid || '/' || member, 0))), 0) AS hash
    FROM pg_auth_members
), this_database AS MATERIALIZED (
    SELECT oid, datallowconn FROM pg_database WHERE datname = current_database()
), settings AS MATERIALIZED (
    SELECT setrole, sum(hashtextextended(setdatabase || '/' || setconfig::text, 0)) AS hash
    FROM pg_db_role_setting
    WHERE setdatabase IN (0, (SELECT oid FROM this_database))
    GROUP BY setrole
)
SELECT rolname,
       verifier,
       rolcanlogin AND (SELECT datallowconn FROM this_database)
           AND has_database_privilege(role.oid, (SELECT oid FROM this_database), 'CONNECT'),
       rolvaliduntil < now(),
       hashtextextended(concat(role.oid, '/', rolsuper, '/', settings.hash, '/',
                               (SELECT hash FROM settings WHERE setrole = 0)), 0),
       (SELECT hash FROM configuration),
       (SELECT encode(secret, 'hex') FROM cache_secret)
FROM pg_roles role
LEFT JOIN verifiers ON role_name = rolname
LEFT JOIN settings ON setrole = role.oid
