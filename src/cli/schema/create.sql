-- Creates the schema seawall, and adds this configuration to `configurations`. Its "tables" maps a
-- table name to one item for each prefix that uses the table.
    IF schema_state = 'absent' AND has_database_privilege(current_database(), 'CREATE') THEN
        statement := 'CREATE SCHEMA seawall';
        EXECUTE statement;
        executed := executed || statement;
        schema_state := 'writable';
    END IF;

    configurations := configurations || jsonb_build_object(configuration_key, jsonb_build_object(
        'login', config->'login', 'publication', config->'publication', 'roles', config->'roles',
        'tables', (
            SELECT jsonb_object_agg(name, items) FROM (
                SELECT (item->>'name')::name, jsonb_agg(DISTINCT jsonb_build_object(
                    'schema', item->'schema', 'key', CASE WHEN ordinal = 1 THEN prefix->'key' ELSE '[]' END))
                FROM jsonb_array_elements(config->'prefixes') prefix,
                     jsonb_array_elements(prefix->'tables') WITH ORDINALITY listed(item, ordinal)
                WHERE (prefix->'published')::boolean
                GROUP BY 1) tables(name, items))));
