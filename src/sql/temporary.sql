-- The names of a connection's temporary relations and types. It costs as much as the rest of
-- context.sql, so it is included only for connections that have a temporary schema.
ARRAY(SELECT relname FROM pg_catalog.pg_class
      WHERE relnamespace OPERATOR(pg_catalog.=) pg_catalog.pg_my_temp_schema()
      UNION
      SELECT typname FROM pg_catalog.pg_type
      WHERE typnamespace OPERATOR(pg_catalog.=) pg_catalog.pg_my_temp_schema())
