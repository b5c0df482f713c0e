-- The columns whose values have one encoding in the change stream, the Bloom filter and statements.
key_types(oid) AS (
    SELECT unnest('{int2,int4,int8,uuid,text,varchar}'::regtype[])::oid
    UNION
    SELECT t.oid FROM pg_type t JOIN key_types base ON base.oid = t.typbasetype),
supported_key_columns AS NOT MATERIALIZED (
    SELECT a.attrelid, a.attnum
    FROM pg_attribute a LEFT JOIN pg_collation o ON o.oid = a.attcollation
    WHERE a.atttypid IN (TABLE key_types) AND a.attgenerated = ''
      AND coalesce(o.collisdeterministic, true))
