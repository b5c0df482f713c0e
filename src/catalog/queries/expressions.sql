-- The stored expressions that a load can evaluate, as pg_node_tree text: view definitions, by the
-- view's OID, and domain constraints, by the domain's.
load_expressions(kind, oid, tree) AS (
    SELECT 'view', r.ev_class, r.ev_action::text
    FROM pg_rewrite r
    WHERE r.ev_type = '1' AND r.ev_class = ANY (ARRAY(SELECT oid FROM underlying_relations WHERE relkind = 'v'))
    UNION ALL
    SELECT 'domain', contypid, conbin::text FROM pg_constraint
    WHERE contypid = ANY (ARRAY(SELECT DISTINCT type FROM column_type_chains))),

-- Those that may run user-defined code, or depend on more than rows and the session context.
nondeterministic_expressions AS (
    SELECT kind, oid FROM load_expressions e
    -- A node type that is not on the allow-list. A brace inside an identifier follows a backslash.
    WHERE EXISTS (
            SELECT FROM regexp_matches(tree, '(?:^|[^\\])\{(\w+)', 'g') captures
            WHERE captures[1] NOT IN (SELECT name FROM node_types WHERE is_deterministic))
       -- A system column.
       OR tree ~ ':varattno -\d'
       -- A value of type timetz, or of a reg* type, whose text depends on the catalog.
       OR EXISTS (
            SELECT FROM regexp_matches(tree, ':(?:consttype|resulttype|funcresulttype) (\d+)', 'g') captures
            JOIN pg_type t ON t.oid = captures[1]::oid
            WHERE t.oid < 16384 AND t.typname ~ '^(reg|timetz$)')
       -- A cast through text (COERCEVIAIO), unless the target type's input function is deterministic.
       OR EXISTS (
            SELECT FROM regexp_matches(tree, ':resulttype (\d+) :resultcollid \d+ :coerceformat', 'g') captures
            WHERE captures[1]::oid <> ALL (
                '{bool, int2, int4, int8, float4, float8, numeric, text, bpchar, varchar, uuid, json, jsonb}'::regtype[]))
       -- A user-defined operator in a sort, a grouping or a row comparison, which name no function.
       OR EXISTS (
            SELECT FROM regexp_matches(tree, ':(?:eqop|sortop|cycle_mark_neop|opnos \(o) ([\d ]*\d)', 'g') captures
            WHERE 16384 <= ANY (string_to_array(captures[1], ' ')::oid[]))
       -- A function other than an immutable built-in one. A view may also call the allowed functions,
       -- and the stable functions that implement built-in operators and casts.
       OR EXISTS (
            SELECT FROM regexp_matches(tree, ':(funcid|opfuncid|aggfnoid|winfnoid) (\d+)', 'g') captures
            JOIN pg_proc p ON p.oid = captures[2]::oid, parameters
            WHERE p.oid >= 16384 OR NOT (
                p.provolatile = 'i'
                OR e.kind = 'view' AND (
                    p.proname = ANY (allowed_functions)
                    OR p.provolatile = 's' AND p.proname !~ '^ts_match'
                       AND (captures[1] = 'opfuncid' OR p.oid IN (SELECT castfunc FROM pg_cast))))))
