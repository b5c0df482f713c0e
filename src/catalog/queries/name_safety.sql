-- Whether a name in a client's statement can run user-defined code. is_safe is true if no object of
-- that name, in any schema, can.
relation_names(name, is_safe) AS (
    SELECT relname, bool_and(oid < 16384 OR relkind NOT IN ('v', 'f') AND NOT relrowsecurity)
    FROM pg_class WHERE relkind IN ('r', 'p', 'v', 'm', 'f', 'S') AND relpersistence <> 't'
    GROUP BY relname),

-- Functions and operators.
routine_names(name, is_safe) AS (
    SELECT name, bool_and(is_safe) FROM (
        SELECT proname, NOT has_side_effects FROM builtin_functions
        UNION ALL
        SELECT proname, is_compiled AND (provolatile <> 'v' OR pronargs = 0) FROM user_functions
        UNION ALL
        SELECT o.oprname, coalesce(f.is_compiled, true)
        FROM pg_operator o LEFT JOIN user_functions f ON f.oid = o.oprcode) routines(name, is_safe)
    GROUP BY name),

-- Functions of a row type, which the column syntax `t.name` can call.
row_function_names AS (
    SELECT DISTINCT f.proname FROM user_functions f JOIN pg_type t ON t.oid = f.proargtypes[0]
    WHERE NOT f.is_compiled AND t.typtype IN ('c', 'p'))
