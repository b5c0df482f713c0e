-- Prerequisites on the publication. The options of an existing one are never changed.
SELECT 30, 'fixable', format('the publication %I does not exist', publication),
       format('CREATE PUBLICATION %I WITH (publish = %L, publish_via_partition_root = false)',
              publication, 'insert, update, delete, truncate')
FROM config WHERE NOT EXISTS (TABLE publication)
UNION ALL
SELECT 30, 'error', format('the publication %I exists, but %s', pubname, reason),
       'Leave it to its present use and choose a new name, as in publication = seawall_cache.'
FROM publication, LATERAL (SELECT CASE
    WHEN puballtables THEN 'is FOR ALL TABLES, which makes writes fail on tables with no key'
    WHEN pubviaroot THEN 'has publish_via_partition_root on, which hides the TRUNCATE of a partition'
    WHEN NOT (pubinsert AND pubupdate AND pubdelete AND pubtruncate)
        THEN 'does not publish all of INSERT, UPDATE, DELETE and TRUNCATE'
    ELSE (SELECT format('has a row filter or a column list on %s', min(m.name::text))
          FROM relations m JOIN pg_publication_rel r ON r.prrelid = m.oid, to_jsonb(r) fields
          -- PostgreSQL 14 has neither column.
          WHERE r.prpubid = publication.oid AND m.is_covered
            AND coalesce(fields->>'prqual', fields->>'prattrs') IS NOT NULL
          HAVING count(*) > 0)
    END) found(reason)
WHERE reason IS NOT NULL
UNION ALL
SELECT DISTINCT 31, 'fixable', format('%s is not in the publication %I', m.name, config.publication),
       format('ALTER PUBLICATION %I ADD TABLE ONLY %s', config.publication, m.name)
FROM relations m, config
WHERE m.is_covered AND m.member = m.oid AND m.relkind IN ('r', 'p') AND m.relpersistence = 'p'
  AND m.oid NOT IN (TABLE publication_members) AND m.oid NOT IN (TABLE unpublishable_members)
UNION ALL
SELECT 32, 'fixable',
       format('%s is in the publication %I without a usable replica identity', oid::regclass, config.publication),
       format('ALTER PUBLICATION %I DROP TABLE ONLY %s', config.publication, oid::regclass)
FROM publication_members, config WHERE oid IN (TABLE unpublishable_members)
