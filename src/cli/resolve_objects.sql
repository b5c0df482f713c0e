-- Resolves the configured names in the catalog.
config AS (
    SELECT document, document->>'login' AS login, document->>'publication' AS publication,
           current_setting('server_version_num')::int AS version,
           (document->'prefixes') @> '[{"published": true}]' AS needs_change_stream,
           rolsuper AS admin_is_superuser,
           -- It exists, or setup is about to create it.
           rolsuper OR (SELECT count(*) = 2 FROM pg_event_trigger
                        WHERE evtname IN ('seawall_ddl_command_end', 'seawall_sql_drop') AND evtenabled = 'A')
               AS has_event_trigger
    FROM (SELECT current_setting('seawall.config')::jsonb) setting(document), pg_roles
    WHERE rolname = current_user),
-- A login that is yet to be created starts with the privileges of PUBLIC.
login AS (
    SELECT config.login AS name, coalesce(r.rolname, 'public') AS grantee, r.oid, r.rolcanlogin, r.rolsuper,
           coalesce(r.rolsuper OR r.rolreplication OR pg_has_role(r.oid, rds.oid, 'MEMBER'), false)
               AS can_replicate,
           rds.oid IS NOT NULL AS is_rds
    FROM config LEFT JOIN pg_roles r ON r.rolname = config.login
    LEFT JOIN pg_roles rds ON rds.rolname = 'rds_replication'),
roles AS (
    SELECT listed.name, r.oid
    FROM config, jsonb_array_elements_text(document->'roles') listed(name)
    LEFT JOIN pg_roles r ON r.rolname = listed.name),
publication AS (
    SELECT p.* FROM pg_publication p, config WHERE p.pubname = config.publication),
prefixes AS (
    SELECT ordinal, item->>'name' AS prefix, (item->'published')::boolean AS published,
           ARRAY(SELECT jsonb_array_elements_text(item->'key')) AS key, item->'tables' AS tables
    FROM config, jsonb_array_elements(document->'prefixes') WITH ORDINALITY listed(item, ordinal)),
-- A name with no schema is the table in public, or else the only one of that name.
configured_tables AS (
    SELECT p.ordinal, p.prefix, p.published, t.ordinal = 1 AS is_main,
           CASE WHEN t.ordinal = 1 THEN p.key ELSE '{}' END AS key,
           concat(quote_ident(item->>'schema') || '.', quote_ident(item->>'name')) AS configured_name,
           item->>'name' AS name, found.*
    FROM prefixes p, jsonb_array_elements(p.tables) WITH ORDINALITY t(item, ordinal), LATERAL (
        SELECT string_agg(c.oid::regclass::text, ', ' ORDER BY n.nspname) AS candidates,
               (CASE WHEN count(*) = 1 THEN min(c.oid::int8)
                     ELSE min(c.oid::int8) FILTER (WHERE n.nspname = 'public') END)::oid AS oid
        FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE c.relname = (item->>'name')::name AND c.relkind IN ('r', 'p', 'v', 'm', 'f')
          AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
          AND n.nspname = coalesce(item->>'schema', n.nspname)) found),
publication_members AS (
    SELECT prrelid AS oid FROM pg_publication_rel JOIN publication p ON p.oid = prpubid),
