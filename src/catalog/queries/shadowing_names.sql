-- An extension's overload for one of its own types can capture only a call with untyped arguments.
extension_types AS (
    SELECT t.oid FROM pg_type t LEFT JOIN pg_type e ON e.oid = t.typelem AND t.typcategory = 'A'
    WHERE t.oid >= 16384 AND t.typtype = 'b' AND coalesce(e.oid, t.oid) >= 16384
      AND coalesce(e.typtype, 'b') = 'b'),

-- What a search path could resolve instead of a configured table, an enum, or a built-in function
-- or operator.
shadowing_names(kind, namespace, name) AS (
    SELECT 'relation', relnamespace, relname FROM pg_class
    WHERE relname = ANY (ARRAY(SELECT name FROM table_names)) AND relpersistence <> 't'
    UNION
    SELECT 'type', typnamespace, typname FROM pg_type WHERE typname = ANY (ARRAY(SELECT typname FROM enums))
    UNION
    -- PostgreSQL may read a call f(x) as a cast to the type f.
    SELECT 'routine', typnamespace, typname FROM (
        SELECT * FROM pg_type WHERE typname = ANY (ARRAY(SELECT unnest(allowed_functions) FROM parameters))
        OFFSET 0) named_types
    WHERE oid >= 16384 AND typrelid = 0
    UNION
    SELECT CASE WHEN argument_types && ARRAY(TABLE extension_types) THEN 'extension routine'
                ELSE 'routine' END, namespace, name
    FROM (SELECT pronamespace, proname, proargtypes::oid[] FROM user_functions, parameters
          WHERE proname = ANY (allowed_functions)
          UNION ALL
          SELECT oprnamespace, oprname, ARRAY[oprleft, oprright] FROM pg_operator
          WHERE oid >= 16384) overloads(namespace, name, argument_types))
