-- is_compiled: written in C, as are all of its support functions if it is an aggregate.
user_functions AS (
    SELECT p.oid, p.proname, p.pronamespace, p.prosrc, p.proargtypes, p.pronargs, p.provolatile,
           l.lanname IN ('c', 'internal') AND NOT (p.prokind = 'a' AND EXISTS (
               SELECT FROM pg_depend d JOIN pg_proc support ON support.oid = d.refobjid
               JOIN pg_language k ON k.oid = support.prolang AND k.lanname NOT IN ('c', 'internal')
               WHERE d.classid = 'pg_proc'::regclass AND d.objid = p.oid
                 AND d.refclassid = 'pg_proc'::regclass)) AS is_compiled
    FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang WHERE p.oid >= 16384),

-- has_side_effects: it changes a setting, or runs an argument as SQL.
builtin_functions AS (
    SELECT oid, proname, proname ~ '^(set_config|ts_stat|ts_rewrite|pg_reload_conf)$|_to_xml' AS has_side_effects
    FROM pg_proc WHERE oid < 16384)
