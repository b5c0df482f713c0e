-- The allow-list of pg_node_tree node types, for PostgreSQL 14 to 18. A tree that contains any
-- other node type is treated as unsafe. None of these can change a setting except by a function call.
-- is_deterministic: the node's result depends only on its inputs and on the functions, operators and
-- types that it names, which expressions.sql checks.
node_types(name, is_deterministic) AS (
    SELECT unnest(names), is_deterministic FROM (VALUES
        -- Query structure.
        ('{QUERY, RANGETBLENTRY, RTEPERMISSIONINFO, RANGETBLREF, RANGETBLFUNCTION, ALIAS, FROMEXPR,
           JOINEXPR, TARGETENTRY, SORTGROUPCLAUSE, GROUPINGSET, WINDOWCLAUSE, SETOPERATIONSTMT,
           COMMONTABLEEXPR, CTESEARCHCLAUSE, CTECYCLECLAUSE}'::text[], true),
        -- Expressions.
        ('{VAR, CONST, PARAM, FUNCEXPR, NAMEDARGEXPR, AGGREF, GROUPINGFUNC, WINDOWFUNC, OPEXPR,
           DISTINCTEXPR, NULLIFEXPR, SCALARARRAYOPEXPR, ROWCOMPAREEXPR, BOOLEXPR, NULLTEST, BOOLEANTEST,
           SUBLINK, CASEEXPR, CASEWHEN, CASETESTEXPR, COALESCEEXPR, MINMAXEXPR, ARRAYEXPR,
           SUBSCRIPTINGREF, ROWEXPR, FIELDSELECT, COLLATEEXPR, RELABELTYPE, COERCEVIAIO,
           ARRAYCOERCEEXPR, CONVERTROWTYPEEXPR, COERCETODOMAINVALUE}', true),
        -- PostgreSQL 14's names for some of those.
        ('{RTE, ROWCOMPARE, CASE, WHEN, COALESCE, MINMAX, ARRAY, ROW, COLLATE}', true),
        -- Common in defaults, constraints and rules.
        ('{SQLVALUEFUNCTION, COERCETODOMAIN, NEXTVALUEEXPR, SETTODEFAULT, FIELDSTORE, ONCONFLICTEXPR,
           INFERENCEELEM, ROWMARKCLAUSE, XMLEXPR, JSONCONSTRUCTOREXPR, JSONISPREDICATE, JSONVALUEEXPR,
           JSONFORMAT, JSONRETURNING}', false)) groups(names, is_deterministic))
