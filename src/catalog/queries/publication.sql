publication AS (
    SELECT p.oid, p.xmin, p.puballtables,
           p.pubinsert AND p.pubupdate AND p.pubdelete AND p.pubtruncate AND NOT p.pubviaroot AS is_complete
    FROM pg_publication p, parameters WHERE p.pubname = publication_name),

-- On these versions a running WAL sender can keep omitting a table that has become published.
has_publication_race AS (
    SELECT server_version < 150013 OR server_version BETWEEN 160000 AND 160008
           OR server_version BETWEEN 170000 AND 170004
    FROM parameters),

-- The underlying relations, each with its row of pg_publication_rel, if any. PostgreSQL 14 has
-- neither prqual nor prattrs.
publication_members AS MATERIALIZED (
    SELECT u.root, u.oid, u.relkind, u.relpersistence, r.version, r.is_filtered
    FROM underlying_relations u LEFT JOIN LATERAL (
        SELECT r.oid || ':' || r.xmin AS version,
               to_jsonb(r)->>'prqual' IS NOT NULL OR to_jsonb(r)->>'prattrs' IS NOT NULL AS is_filtered
        FROM (SELECT xmin, * FROM pg_publication_rel WHERE prrelid = u.oid OFFSET 0) r
        WHERE prpubid = (SELECT oid FROM publication) OFFSET 0) r ON true),

-- Publishing a partitioned table publishes its partitions.
published_partitions(root, oid) AS (
    SELECT root, oid FROM publication_members WHERE version IS NOT NULL AND relkind = 'p'
    UNION
    SELECT p.root, child.oid FROM published_partitions p,
        LATERAL (SELECT inhrelid FROM pg_inherits WHERE inhparent = p.oid OFFSET 0) child(oid)),

unpublished_relations AS (
    SELECT root, oid FROM publication_members WHERE version IS NULL EXCEPT TABLE published_partitions),

-- For each configured table: why its changes are not replicated (or NULL), and a text that changes
-- whenever its membership of the publication does.
publication_status AS (
    SELECT u.root,
        max(CASE
            WHEN u.relkind NOT IN ('r', 'p') OR u.relpersistence <> 'p'
                THEN 'views and unlogged tables cannot be published; use consistency = until_expiry'
            WHEN p.oid IS NULL
                THEN 'the publication does not exist; run seawall setup'
            WHEN NOT p.is_complete
                THEN 'the publication must publish all four actions, with publish_via_partition_root off'
            WHEN NOT p.puballtables AND u.root IN (SELECT DISTINCT root FROM unpublished_relations)
                THEN 'it is not in the publication; run seawall setup'
            WHEN u.is_filtered
                THEN 'the publication has a row filter or a column list for it'
            END) AS unpublished_reason,
        concat((SELECT xmin FROM publication), '/',
            CASE WHEN (TABLE has_publication_race) THEN array_agg(u.oid ORDER BY u.oid) END,
            string_agg(u.version, ',' ORDER BY u.oid)) AS publication_fingerprint
    FROM publication_members u LEFT JOIN publication p ON true
    GROUP BY u.root)
