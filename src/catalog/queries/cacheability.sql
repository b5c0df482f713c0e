-- For each configured table: why it is never cached, or NULL.
cacheability AS (
    SELECT c.root, min(CASE
        WHEN EXISTS (SELECT FROM user_casts WHERE castsource < 16384 AND casttarget < 16384)
            THEN 'a cast between built-in types runs a user-defined function'
        WHEN c.relrowsecurity THEN 'row-level security is enabled'
        WHEN c.oid < 16384 OR c.relkind NOT IN ('r', 'p', 'v', 'm') OR c.relpersistence = 't'
            THEN 'it is or reads a foreign, temporary or system table'
        WHEN c.oid IN (SELECT oid FROM nondeterministic_expressions WHERE kind = 'view')
            THEN 'the view uses something that rows and settings do not fix'
        WHEN c.reltype IN (TABLE user_cast_types) THEN 'its row type has a user-defined cast'
        WHEN c.root IN (SELECT oid FROM underlying_relations WHERE relkind = 'v')
             AND c.oid IN (SELECT relation FROM column_classes WHERE class = 'unsupported')
            THEN 'the view reads a table with a composite or catalog-dependent column'
        END) AS uncacheable_reason
    FROM underlying_relations c
    GROUP BY c.root)
