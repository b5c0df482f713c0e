-- The fields of $1:
-- {"tables": [{"schema", "name"}], "retained_types": [OID], "roles": [name], "publication": name,
--  "functions": "a b"}
-- "retained_types" lists the user-defined column types of the tables that are not read again.
-- "functions" lists the built-in functions that a cached statement may call.
parameters AS MATERIALIZED (
    SELECT fields->'tables' AS table_names,
           ARRAY(SELECT json_array_elements_text(fields->'retained_types')::oid) AS retained_types,
           fields->'roles' AS role_names,
           fields->>'publication' AS publication_name,
           string_to_array(fields->>'functions', ' ')::name[] AS allowed_functions,
           current_setting('server_version_num')::int AS server_version
    FROM CAST($1 AS json) fields)
