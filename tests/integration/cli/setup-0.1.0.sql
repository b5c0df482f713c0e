-- seawall setup. Run it as an admin, with psql -v ON_ERROR_STOP=1.
-- It changes everything or nothing, and is safe to run again.
BEGIN;
SET LOCAL client_encoding = 'UTF8';
SET LOCAL standard_conforming_strings = on;
SET LOCAL client_min_messages = notice;
SET LOCAL search_path = pg_catalog, pg_temp;
SET LOCAL jit = off;
SET LOCAL lock_timeout = '5s';
SET LOCAL seawall.conf = E'{"database":"DATABASE_NAME","login":"LOGIN_NAME","publication":"seawall","roles":["app"],"prefixes":[
    {"name":"p","published":true,"key":["id"],"tables":[{"name":"products"}]}]}';
DO $seawall$
DECLARE
    conf jsonb := current_setting('seawall.conf');
    plan jsonb;
    history text;
    ran text;
    statement text := 'a query of the catalog';
    done text[] := '{}';
    notes text[];
BEGIN
    IF current_database() <> conf->>'database' THEN
        RAISE EXCEPTION 'this is the database %, but the conf is for %',
            quote_ident(current_database()), quote_ident(conf->>'database')
            USING HINT = 'Nothing was changed. Connect to the database that postgres = names.';
    END IF;

    SELECT coalesce(jsonb_agg(finding), '[]') INTO plan FROM (
WITH RECURSIVE
key_types(oid) AS (
    SELECT unnest('{int2,int4,int8,uuid,text,varchar}'::regtype[])::oid
    UNION
    SELECT t.oid FROM pg_type t JOIN key_types base ON base.oid = t.typbasetype),
keyable AS NOT MATERIALIZED (
    SELECT a.attrelid, a.attnum
    FROM pg_attribute a LEFT JOIN pg_collation o ON o.oid = a.attcollation
    WHERE a.atttypid IN (TABLE key_types) AND a.attgenerated = ''
      AND coalesce(o.collisdeterministic, true))
,
conf AS (
    SELECT doc, doc->>'login' AS login, doc->>'publication' AS publication,
           current_setting('server_version_num')::int AS version,
           (doc->'prefixes') @> '[{"published": true}]' AS needs_feed,
           (SELECT rolsuper FROM pg_roles WHERE rolname = current_user) AS by_superuser
    FROM (SELECT current_setting('seawall.conf')::jsonb) setting(doc)),
login AS (
    SELECT conf.login AS name, coalesce(r.rolname, 'public') AS grantee, r.oid, r.rolcanlogin,
           coalesce(r.rolsuper OR r.rolreplication OR pg_has_role(r.oid, rds.oid, 'MEMBER'), false)
               AS replicates,
           rds.oid IS NOT NULL AS on_rds
    FROM conf LEFT JOIN pg_roles r ON r.rolname = conf.login
    LEFT JOIN pg_roles rds ON rds.rolname = 'rds_replication'),
roles AS (
    SELECT listed.name, r.oid, r.rolsuper
    FROM conf, jsonb_array_elements_text(doc->'roles') listed(name)
    LEFT JOIN pg_roles r ON r.rolname = listed.name),
publication AS (
    SELECT p.*, coalesce(to_jsonb(p)->>'pubgencols' = 's', false) AS sends_stored
    FROM pg_publication p, conf WHERE p.pubname = conf.publication),
prefixes AS (
    SELECT place, item->>'name' AS prefix, (item->'published')::boolean AS published,
           ARRAY(SELECT jsonb_array_elements_text(item->'key')) AS key, item->'tables' AS tables
    FROM conf, jsonb_array_elements(doc->'prefixes') WITH ORDINALITY listed(item, place)),
wanted AS (
    SELECT p.place, p.prefix, p.published, t.place = 1 AS is_main,
           CASE WHEN t.place = 1 THEN p.key ELSE '{}' END AS key,
           concat(quote_ident(item->>'schema') || '.', quote_ident(item->>'name')) AS written,
           item->>'name' AS name, found.*
    FROM prefixes p, jsonb_array_elements(p.tables) WITH ORDINALITY t(item, place), LATERAL (
        SELECT string_agg(c.oid::regclass::text, ', ' ORDER BY n.nspname) AS candidates,
               (CASE WHEN count(*) = 1 THEN min(c.oid::int8)
                     ELSE min(c.oid::int8) FILTER (WHERE n.nspname = 'public') END)::oid AS oid
        FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE c.relname = (item->>'name')::name AND c.relkind IN ('r', 'p', 'v', 'm', 'f')
          AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
          AND n.nspname = coalesce(item->>'schema', n.nspname)) found),
family(root, oid) AS (
    SELECT oid, oid FROM wanted WHERE published AND oid IS NOT NULL
    UNION
    SELECT f.root, i.inhrelid FROM family f JOIN pg_inherits i ON i.inhparent = f.oid),
members AS (
    SELECT f.root, c.oid, c.oid::regclass AS name, c.relkind, c.relpersistence, c.relreplident,
           c.relispartition AND c.oid <> f.root AS is_implied, pk.indimmediate AS key_is_immediate,
           CASE WHEN c.relkind = 'p' OR c.relreplident = 'd'
                THEN CASE WHEN pk.indimmediate THEN pk.indkey[0:pk.indnkeyatts - 1] END
                WHEN c.relreplident = 'i' THEN chosen.indkey[0:chosen.indnkeyatts - 1]
                WHEN c.relreplident = 'f' THEN ARRAY(
                    SELECT attnum FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0)
           END AS identity,
           ARRAY(SELECT a.attnum FROM pg_attribute a, conf
                 WHERE a.attrelid = c.oid AND NOT a.attisdropped AND conf.version >= 180000
                   AND a.attgenerated <> '' AND NOT (
                       a.attgenerated = 's' AND EXISTS (SELECT FROM publication WHERE sends_stored))
           ) AS unsent
    FROM family f JOIN pg_class c ON c.oid = f.oid AND c.relpersistence <> 't'
    LEFT JOIN pg_index pk ON pk.indrelid = c.oid AND pk.indisprimary AND pk.indisvalid
    LEFT JOIN pg_index chosen
        ON chosen.indrelid = c.oid AND chosen.indisreplident AND chosen.indisvalid)
SELECT 10 AS step, 'lack' AS kind,
       format('wal_level is %s, so row changes cannot be followed and only until_expiry prefixes '
              'will be cached', current_setting('wal_level')) AS message,
       'Run ALTER SYSTEM SET wal_level = logical; and restart PostgreSQL. On a managed server, turn '
       'on its logical replication parameter, such as rds.logical_replication.' AS fix
FROM conf WHERE needs_feed AND current_setting('wal_level') <> 'logical'
UNION ALL
SELECT 20, 'add', format('the role %I does not exist', name), format('CREATE ROLE %I LOGIN', name)
FROM login WHERE oid IS NULL
UNION ALL
SELECT 90, 'note', format('the role %I is new and has no password', name),
       format('Give it one in psql with \password %I, unless pg_hba.conf asks it for none.', name)
FROM login WHERE oid IS NULL
UNION ALL
SELECT 20, 'refuse', format('the role %I may not log in', name),
       format('Run ALTER ROLE %I LOGIN; or name another user in postgres =.', name)
FROM login WHERE NOT rolcanlogin
UNION ALL
SELECT 21, 'add', format('the role %I may not start replication', name),
       format(CASE WHEN on_rds AND NOT by_superuser THEN 'GRANT rds_replication TO %I'
                   ELSE 'ALTER ROLE %I REPLICATION' END, name)
FROM login, conf WHERE NOT replicates AND (needs_feed OR by_superuser)
UNION ALL
SELECT 22, 'add', format('the role %I may not connect to this database', name),
       format('GRANT CONNECT ON DATABASE %I TO %I', current_database(), name)
FROM login WHERE NOT has_database_privilege(grantee, current_database(), 'CONNECT')
UNION ALL
SELECT 23, 'add', format('the role %I may not call %s', name, p.oid::regprocedure),
       format('GRANT EXECUTE ON FUNCTION %s TO %I', p.oid::regprocedure, name)
FROM login, pg_proc p
WHERE p.proname IN ('pg_control_system', 'pg_logical_emit_message')
  AND p.pronamespace = 'pg_catalog'::regnamespace
  AND NOT has_function_privilege(grantee, p.oid, 'EXECUTE')
UNION ALL
SELECT 24, 'refuse', format('roles: the role %I does not exist', name),
       'List the roles that your applications log in as; \du in psql shows them.'
FROM roles WHERE oid IS NULL
UNION ALL
SELECT 24, 'refuse',
       format('roles: %I %s a superuser, and membership of it would make the login %I one too',
              r.name, CASE WHEN r.rolsuper THEN 'is' ELSE 'can become' END, login.name),
       'Take it out of roles; its reads are then relayed. To have them cached, let the application '
       'log in as an ordinary role.'
FROM roles r, login
WHERE EXISTS (SELECT FROM pg_roles s WHERE s.rolsuper AND pg_has_role(r.oid, s.oid, 'MEMBER'))
UNION ALL
SELECT 25, 'add', format('the role %I may not read as %I', login.name, r.name),
       format('GRANT %I TO %I%s', r.name, login.name,
              CASE WHEN version >= 160000 THEN ' WITH SET TRUE' END)
FROM roles r, login, conf
WHERE r.oid IS NOT NULL AND NOT coalesce(
    pg_has_role(login.oid, r.oid, CASE WHEN version >= 160000 THEN 'SET' ELSE 'MEMBER' END), false)
UNION ALL
SELECT 30, 'add', format('the publication %I does not exist', publication),
       format('CREATE PUBLICATION %I WITH (publish = %L, publish_via_partition_root = false)',
              publication, 'insert, update, delete, truncate')
FROM conf WHERE NOT EXISTS (TABLE publication)
UNION ALL
SELECT 30, 'refuse', format('the publication %I exists, but %s', pubname, fault),
       'Leave it to its present use and choose a new name, as in publication = seawall_cache.'
FROM publication, LATERAL (SELECT CASE
    WHEN puballtables THEN 'is FOR ALL TABLES, which makes writes fail on tables with no key'
    WHEN pubviaroot THEN 'has publish_via_partition_root on, which hides the TRUNCATE of a partition'
    WHEN NOT (pubinsert AND pubupdate AND pubdelete AND pubtruncate)
        THEN 'does not publish all of INSERT, UPDATE, DELETE and TRUNCATE'
    ELSE (SELECT format('has a row filter or a column list on %s', min(m.name::text))
          FROM members m JOIN pg_publication_rel r ON r.prrelid = m.oid, to_jsonb(r) fields
          WHERE r.prpubid = publication.oid
            AND coalesce(fields->>'prqual', fields->>'prattrs') IS NOT NULL
          HAVING count(*) > 0)
    END) found(fault)
WHERE fault IS NOT NULL
UNION ALL
SELECT DISTINCT 31, 'add', format('%s is not in the publication %I', m.name, conf.publication),
       format('ALTER PUBLICATION %I ADD TABLE ONLY %s', conf.publication, m.name)
FROM members m, conf
WHERE NOT m.is_implied AND m.relkind IN ('r', 'p') AND m.relpersistence = 'p' AND NOT EXISTS (
    SELECT FROM pg_publication_rel r JOIN publication p ON p.oid = r.prpubid WHERE r.prrelid = m.oid)
UNION ALL
SELECT 40, 'refuse',
       format(CASE WHEN candidates IS NULL THEN '[prefix %s]: there is no table %s'
                   ELSE '[prefix %s]: %s could be any of %s' END, prefix, written, candidates),
       CASE WHEN candidates IS NOT NULL THEN 'Write its schema before it.' ELSE coalesce(
           (SELECT format('Did you mean %s?', min(c.oid::regclass::text)) FROM pg_class c
            WHERE lower(c.relname) = lower(w.name) AND c.relkind IN ('r', 'p', 'v', 'm', 'f')
              AND c.relpersistence <> 't' AND c.oid >= 16384 HAVING count(*) > 0),
           'Create it, or correct the conf; \dt *.* in psql lists the tables.') END
FROM wanted w WHERE oid IS NULL
UNION ALL
SELECT 41, 'refuse', format('[prefix %s]: %s has no column %I', prefix, w.oid::regclass, k.name),
       (SELECT format('Its columns are %s.', string_agg(quote_ident(attname), ', ' ORDER BY attnum))
        FROM pg_attribute WHERE attrelid = w.oid AND attnum > 0 AND NOT attisdropped)
FROM wanted w, unnest(w.key) k(name)
WHERE w.oid IS NOT NULL AND NOT EXISTS (
    SELECT FROM pg_attribute WHERE attrelid = w.oid AND attname = k.name AND attnum > 0)
UNION ALL
SELECT DISTINCT 42, 'refuse',
       format('[prefix %s]: %s is %s, whose changes cannot be published', w.prefix, m.name,
              CASE m.relkind WHEN 'v' THEN 'a view' WHEN 'm' THEN 'a materialized view'
                             WHEN 'f' THEN 'a foreign table' ELSE 'an unlogged table' END),
       'Give the prefix consistency = until_expiry.'
FROM wanted w JOIN members m ON m.root = w.oid
WHERE w.published AND (m.relkind NOT IN ('r', 'p') OR m.relpersistence <> 'p')
UNION ALL
SELECT DISTINCT 43, 'refuse',
       format('[prefix %s]: %s %s, so UPDATE and DELETE would fail once it is published',
              w.prefix, m.name, CASE
           WHEN m.identity IS NOT NULL THEN 'has a generated column in its replica identity'
           WHEN m.relkind = 'r' AND m.relreplident = 'n' THEN 'has REPLICA IDENTITY NOTHING'
           WHEN m.relkind = 'r' AND m.relreplident = 'i' THEN 'has lost its replica identity index'
           WHEN NOT m.key_is_immediate THEN 'has a DEFERRABLE primary key, which is no replica identity'
           WHEN m.relkind = 'p' THEN 'has no primary key for new partitions to inherit'
           ELSE 'has no primary key or other replica identity' END),
       format(CASE
           WHEN m.relkind = 'p' THEN 'Give it a primary key that is not DEFERRABLE or generated'
           WHEN m.relreplident <> 'd' AND m.key_is_immediate AND NOT EXISTS (
                   SELECT FROM pg_index WHERE indrelid = m.oid AND indisprimary
                                          AND indkey::int2[] && m.unsent)
               THEN 'Run ALTER TABLE %s REPLICA IDENTITY DEFAULT;'
           WHEN m.unsent <> '{}'
               THEN 'Run ALTER TABLE %s REPLICA IDENTITY USING INDEX with a unique index on NOT NULL '
                    'columns that are not generated'
           WHEN m.relreplident = 'd' AND m.key_is_immediate IS NULL
               THEN 'Add a primary key, or run ALTER TABLE %s REPLICA IDENTITY FULL;'
           ELSE 'Run ALTER TABLE %s REPLICA IDENTITY FULL;' END, m.name)
           || ' or give the prefix consistency = until_expiry.'
FROM wanted w JOIN members m ON m.root = w.oid JOIN members top ON (top.root, top.oid) = (w.oid, w.oid)
WHERE w.published AND m.relkind IN ('r', 'p') AND m.relpersistence = 'p'
  AND (m.identity IS NULL OR m.identity && m.unsent)
  AND NOT (m.is_implied AND top.identity IS NULL)
UNION ALL
SELECT 50, 'lack',
       format('[prefix %s]: the column %I (%s) cannot be a key, so no read will fit the prefix',
              w.prefix, a.attname, format_type(a.atttypid, a.atttypmod)),
       'A key takes smallint, integer, bigint, uuid, and text or varchar with a deterministic '
       'collation, and no generated column. Remove the key line to cache the table as a whole.'
FROM wanted w JOIN pg_attribute a ON a.attrelid = w.oid AND a.attname = ANY (w.key) AND a.attnum > 0
WHERE NOT EXISTS (SELECT FROM keyable k WHERE (k.attrelid, k.attnum) = (a.attrelid, a.attnum))
UNION ALL
SELECT 51, 'lack',
       format('[prefix %s]: none of roles may read %s', w.prefix, c.oid::regclass),
       format('If they should, run GRANT USAGE ON SCHEMA %s TO %I; GRANT SELECT ON %s TO %2$I;',
              c.relnamespace::regnamespace, conf.doc->'roles'->>0, c.oid::regclass)
FROM wanted w JOIN pg_class c ON c.oid = w.oid, conf
WHERE NOT EXISTS (SELECT FROM roles r WHERE has_any_column_privilege(r.oid, c.oid, 'SELECT')
                                        AND has_schema_privilege(r.oid, c.relnamespace, 'USAGE'))
UNION ALL
SELECT 52, 'lack',
       format('[prefix %s]: %s has row-level security, so its reads are relayed',
              w.prefix, c.oid::regclass),
       'Take the table out of the conf.'
FROM wanted w JOIN pg_class c ON c.oid = w.oid WHERE c.relrowsecurity
UNION ALL
SELECT 53, 'lack',
       format('[prefix %s] is shadowed: every read that fits it goes to [prefix %s]',
              later.prefix, earlier.prefix),
       'The first prefix that fits a statement takes it, so put the narrower one first.'
FROM wanted later JOIN wanted earlier ON earlier.oid = later.oid AND earlier.place < later.place
WHERE later.is_main AND earlier.is_main AND earlier.key <@ later.key
  AND ARRAY(SELECT oid FROM wanted WHERE place = later.place)
      <@ ARRAY(SELECT oid FROM wanted WHERE place = earlier.place)
UNION ALL
SELECT 60, 'note',
       format('[prefix %s]: the key is not within the replica identity of %s, so every update '
              'there outdates the whole prefix', w.prefix, string_agg(m.name::text, ', ' ORDER BY m.oid)),
       CASE WHEN bool_and(m.unsent = '{}')
            THEN format('ALTER TABLE %s REPLICA IDENTITY FULL;%s avoids that, for more WAL.',
                        min(m.name::text), CASE WHEN count(*) > 1 THEN ' and the same for the rest' END)
            ELSE 'REPLICA IDENTITY USING INDEX with a unique index that holds the key avoids that. '
                 'REPLICA IDENTITY FULL would make writes fail, as there are generated columns.' END
FROM wanted w JOIN members m ON m.root = w.oid
WHERE w.published AND m.relkind = 'r' AND EXISTS (
    SELECT FROM pg_attribute a
    WHERE a.attrelid = m.oid AND a.attname = ANY (w.key) AND a.attnum <> ALL (m.identity))
GROUP BY w.prefix
    ) finding;

    IF plan @> '[{"kind": "refuse"}]' THEN
        RAISE EXCEPTION 'setup is refused, and nothing was changed' USING DETAIL = (
            SELECT string_agg(format(E'%s.\n  %s', message, fix), E'\n' ORDER BY step, message)
            FROM jsonb_to_recordset(plan) AS (step int, kind text, message text, fix text)
            WHERE kind = 'refuse');
    END IF;

    FOR statement IN
        SELECT fix FROM jsonb_to_recordset(plan) AS (step int, kind text, fix text)
        WHERE kind = 'add' ORDER BY step, fix
    LOOP
        EXECUTE statement;
        IF statement ~ '^GRANT CONNECT ' AND NOT has_database_privilege(
                conf->>'login', current_database(), 'CONNECT')
            OR statement ~ '^GRANT EXECUTE ' AND NOT has_function_privilege(
                conf->>'login', substring(statement FROM 'FUNCTION (.*?\))'), 'EXECUTE') THEN
            RAISE insufficient_privilege USING MESSAGE = 'permission denied';
        END IF;
        done := done || statement;
    END LOOP;

    IF done <> '{}' THEN
        statement := 'COMMENT ON PUBLICATION';
        EXECUTE format('COMMENT ON PUBLICATION %I IS %L', conf->>'publication', concat_ws(E'\n',
            (SELECT obj_description(oid, 'pg_publication') FROM pg_publication
             WHERE pubname = conf->>'publication'),
            (SELECT string_agg(format('seawall setup ran: %s;', one), E'\n') FROM unnest(done) one)));
    END IF;

    notes := ARRAY(
        SELECT format(E'%s.\n  %s', message, fix)
        FROM jsonb_to_recordset(plan) AS (step int, kind text, message text, fix text)
        WHERE kind IN ('lack', 'note') ORDER BY step, message);

    FOREACH statement IN ARRAY done LOOP
        RAISE NOTICE 'ran: %;', statement;
    END LOOP;
    IF done = '{}' THEN
        RAISE NOTICE 'nothing to change';
    END IF;
    FOR i IN 1 .. cardinality(notes) LOOP
        RAISE NOTICE 'note: %', notes[i];
    END LOOP;
EXCEPTION
    WHEN lock_not_available THEN
        RAISE lock_not_available USING
            MESSAGE = format('%s waited too long for a lock, and nothing was changed', statement),
            HINT = 'Try again once the DDL, VACUUM or index build that holds it has ended.';
    WHEN insufficient_privilege THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('%I may not run %s (%s), and nothing was changed',
                             current_user, statement, SQLERRM),
            HINT = 'Run this as a superuser. On a managed server, which has none, ' || CASE
                WHEN statement ~ '^ALTER ROLE' THEN
                    'set the login''s replication right the provider''s way (its admin role or its '
                    'console) and run this again; or give every prefix consistency = until_expiry.'
                WHEN statement ~ '^CREATE PUBLICATION' THEN
                    'the admin needs CREATE on the database.'
                WHEN statement ~ '^\w+ (ON )?PUBLICATION' THEN
                    'the admin must own the publication and its tables: GRANT their owner TO the admin.'
                WHEN statement ~ '^\w+ (CONNECT|EXECUTE) ' THEN
                    'the owner of that object, or the provider, has to run the statement.'
                ELSE 'the admin needs CREATEROLE, and ADMIN OPTION on each of roles.' END;
END
$seawall$;
COMMIT;
