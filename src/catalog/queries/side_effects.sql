-- Whether INSERT, UPDATE or DELETE can run DDL or change a setting, through a trigger, default,
-- constraint, rule, policy or index.

-- A function is identified by the first word of its name, so all functions of one name count as one.
function_sources AS MATERIALIZED (
    SELECT oid, coalesce(substring(lower(proname) FROM '\w+'), '') AS name, prosrc
    FROM user_functions WHERE NOT is_compiled),

function_source_words(name, word) AS MATERIALIZED (
    SELECT DISTINCT name, unnest(string_to_array(regexp_replace(lower(prosrc), '\W+', ' ', 'g'), ' '))
    FROM function_sources),

-- Functions that may run DDL or change a setting, and those whose source names such a function.
-- A BEGIN ATOMIC body has an empty prosrc, so it is assumed to run DDL.
side_effect_functions(name, may_run_ddl) AS (
    SELECT name, may_run_ddl
    FROM function_sources, LATERAL (
        SELECT prosrc = '' OR prosrc ~* '\m(alter|create|drop|grant|revoke|refresh|reassign|execute|dblink\w*)\M'
    ) keywords(may_run_ddl)
    WHERE may_run_ddl OR prosrc ~* '\m(set|reset|set_config|discard|deallocate|ts_stat|ts_rewrite)\M|_to_xml'
    UNION
    SELECT caller.name, may_run_ddl
    FROM side_effect_functions callee JOIN function_source_words caller ON caller.word = callee.name),

-- Those of them that a write can call.
trigger_functions AS (
    SELECT may_run_ddl FROM side_effect_functions JOIN function_sources USING (name)
    JOIN pg_depend ON refclassid = 'pg_proc'::regclass AND refobjid = oid
    WHERE classid NOT IN ('pg_proc'::regclass, 'pg_event_trigger'::regclass)),

-- pg_depend omits built-in functions, so calls of those are found in the pg_node_tree text. It is
-- split at each opening brace outside an identifier, which gives one row for each node.
write_expression_nodes(node) AS (
    SELECT unnest((string_to_array(replace(tree, '\{', ''), '{'))[2:]) FROM (
        SELECT adbin::text FROM pg_attrdef
        UNION SELECT conbin::text FROM pg_constraint WHERE conbin IS NOT NULL
        UNION ALL SELECT tgqual::text FROM pg_trigger WHERE tgqual IS NOT NULL
        UNION ALL SELECT typdefaultbin::text FROM pg_type WHERE typdefaultbin IS NOT NULL
        UNION ALL SELECT concat(polqual, polwithcheck) FROM pg_policy
        UNION ALL SELECT concat(ev_qual, ev_action) FROM pg_rewrite WHERE oid >= 16384) trees(tree)),

write_side_effects AS (
    SELECT EXISTS (SELECT FROM trigger_functions WHERE may_run_ddl) AS may_run_ddl,
           EXISTS (TABLE trigger_functions) OR EXISTS (
               SELECT FROM write_expression_nodes
               WHERE split_part(node, ' ', 1) NOT IN (SELECT name FROM node_types)
                  OR split_part(split_part(node, ' :funcid ', 2), ' ', 1) IN (
                         SELECT oid::text FROM builtin_functions WHERE has_side_effects)
                  OR strpos(node, ':relid ' || 'pg_settings'::regclass::oid::text || ' ') > 0)
           AS may_change_settings)
