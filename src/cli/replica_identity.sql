-- The replica identity of relation_oid. Both the prerequisites and the event trigger use this query.
--
-- identity_columns is NULL if there is none. For a partitioned table it is the identity that future
-- partitions will have. is_unsafe means that UPDATE and DELETE fail while the table is published.
-- PostgreSQL 18 also rejects them if the identity includes a generated column. That rule is applied
-- to every version, because pg_upgrade preserves the publication and fires no event trigger.
SELECT identity_columns, generated_columns,
       c.relkind = 'r' AND c.relpersistence = 'p'
           AND coalesce(identity_columns && generated_columns, true) AS is_unsafe
FROM pg_class c, LATERAL (SELECT
    CASE WHEN c.relkind = 'r' AND c.relreplident = 'f'
         THEN ARRAY(SELECT attnum FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0)
         ELSE (SELECT indkey[0:indnkeyatts - 1] FROM pg_index
               WHERE indrelid = c.oid AND indisvalid AND indimmediate
                 AND CASE WHEN c.relkind = 'p' OR c.relreplident = 'd' THEN indisprimary
                          ELSE c.relreplident = 'i' AND indisreplident END LIMIT 1) END,
    ARRAY(SELECT attnum FROM pg_attribute
          WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated <> '')
    OFFSET 0) columns(identity_columns, generated_columns)
WHERE c.oid = relation_oid
