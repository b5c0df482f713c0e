-- Casts that run a user-defined function on values that a cached statement could contain.
user_casts AS (
    SELECT castsource, casttarget FROM pg_cast
    JOIN pg_proc p ON p.oid = castfunc JOIN pg_language l ON l.oid = p.prolang
    WHERE castfunc >= 16384 AND l.lanname <> 'internal' AND NOT EXISTS (
        SELECT FROM pg_type t WHERE t.oid IN (castsource, casttarget) AND t.oid >= 16384
                                AND t.typtype = 'b' AND t.typcategory <> 'A')),

user_cast_types AS (SELECT castsource AS oid FROM user_casts UNION SELECT casttarget FROM user_casts),

-- Each column's declared type and, while that is a domain, its base type: one row for each.
column_type_chains AS (
    SELECT u.root, u.oid AS relation, u.relnamespace, a.*, a.atttypid AS type
    FROM underlying_relations u, LATERAL (
        SELECT attnum, attname, atttypid, attgenerated, attcollation, xmin FROM pg_attribute
        WHERE attrelid = u.oid AND attnum > 0 AND NOT attisdropped OFFSET 0) a
    WHERE u.has_own_columns
    UNION ALL
    SELECT root, relation, relnamespace, attnum, attname, atttypid, attgenerated, attcollation, chain.xmin,
           t.typbasetype
    FROM column_type_chains chain,
        LATERAL (SELECT typbasetype FROM pg_type WHERE oid = chain.type AND typtype = 'd' OFFSET 0) t)
