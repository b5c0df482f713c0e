-- The main SELECT of the catalog query, which returns one JSON object. The files in queries/ define
-- the named queries that it reads, and catalog_load.c concatenates them into one statement, so all
-- share one snapshot. It locks no user table.
--
-- The planner's row estimates for the named queries are arbitrary. So that the run time is linear
-- in the number of tables read, they reach system catalogs by index, through LATERAL (... OFFSET 0)
-- or = ANY (ARRAY(...)). CATALOG_QUERY_SETTINGS keeps it so with outdated statistics.
--
-- fingerprint.sql must cover each system catalog that these queries read.
-- OIDs from 16384 (FirstNormalObjectId) up belong to user-defined objects.
SELECT json_build_object(
    'system', (SELECT concat(system_identifier, '/', d.oid) FROM pg_control_system(), pg_database d
               WHERE d.datname = current_database()),
    'database', current_database(),
    'encoding', getdatabaseencoding(),
    'is_standby', pg_is_in_recovery(),
    'has_publication_race', (TABLE has_publication_race),
    'roles', ARRAY(SELECT rolname FROM configured_roles),
    'configured_tables', ARRAY(SELECT oid::int8 FROM configured_tables ORDER BY index),
    'tables', ARRAY(SELECT row_to_json(tables) FROM tables),
    'enums', ARRAY(SELECT json_build_object('oid', e.oid::int8, 'array', e.typarray::int8,
                                            'schema', n.nspname, 'name', e.typname)
                   FROM enums e JOIN pg_namespace n ON n.oid = e.typnamespace),
    'shadowing_names', ARRAY(SELECT ARRAY[s.kind, n.nspname::text, s.name::text]
                             FROM shadowing_names s JOIN pg_namespace n ON n.oid = s.namespace),
    'relations', (SELECT json_object_agg(name, is_safe) FROM relation_names),
    'routines', (SELECT json_object_agg(name, is_safe) FROM routine_names),
    'row_functions', ARRAY(TABLE row_function_names),
    'writes_may_run_ddl', may_run_ddl,
    'writes_may_change_settings', may_change_settings,
    'enum_names', ARRAY(SELECT typname FROM enums)::text,
    'function_names', (SELECT allowed_functions::text FROM parameters))
FROM write_side_effects
