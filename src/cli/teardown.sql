-- Reverts the statements that setup logged in the publication's comment. The comment only selects among
-- statements that are built here from the catalog; none of its text is run.
    setup_log := (SELECT obj_description(oid, 'pg_publication') FROM pg_publication
                WHERE pubname = config->>'publication');

    FOR log_entry, statement IN
        WITH login AS (SELECT oid, rolname FROM pg_roles WHERE rolname = config->>'login'),
        publication AS (SELECT oid, pubname FROM pg_publication WHERE pubname = config->>'publication')
        SELECT format('seawall setup ran: %s;', setup_statement), undo_statement FROM (
            SELECT 1, format('ALTER PUBLICATION %I ADD TABLE ONLY %s', pubname, prrelid::regclass),
                   format('ALTER PUBLICATION %I DROP TABLE ONLY %s', pubname, prrelid::regclass)
            FROM publication p JOIN pg_publication_rel ON prpubid = p.oid
            WHERE strpos(setup_log, 'seawall setup ran: CREATE PUBLICATION ') = 0
            UNION
            SELECT 2, format('CREATE PUBLICATION %I WITH (publish = %L, publish_via_partition_root = false)',
                             pubname, 'insert, update, delete, truncate'),
                   format('DROP PUBLICATION %I', pubname)
            FROM publication
            UNION
            -- Only version 0.1.0 granted memberships other than rds_replication.
            SELECT 3, format('GRANT %s TO %I%s', roleid::regrole, rolname, options),
                   format('REVOKE %s FROM %I', roleid::regrole, rolname)
            FROM login JOIN pg_auth_members ON member = login.oid,
                 unnest(ARRAY['', ' WITH SET TRUE']) options
            UNION
            SELECT 4, format('GRANT EXECUTE ON FUNCTION %s TO %I', p.oid::regprocedure, rolname),
                   format('REVOKE EXECUTE ON FUNCTION %s FROM %I', p.oid::regprocedure, rolname)
            FROM login, pg_proc p WHERE p.proname IN ('pg_control_system', 'pg_logical_emit_message')
            UNION
            SELECT 5, format('GRANT CONNECT ON DATABASE %I TO %I', current_database(), rolname),
                   format('REVOKE CONNECT ON DATABASE %I FROM %I', current_database(), rolname)
            FROM login
            UNION
            SELECT 6, format('ALTER ROLE %I REPLICATION', rolname),
                   format('ALTER ROLE %I NOREPLICATION', rolname)
            FROM login
        ) pairs(step, setup_statement, undo_statement)
        WHERE strpos(setup_log, format('seawall setup ran: %s;', setup_statement)) > 0
        ORDER BY step, undo_statement
    LOOP
        EXECUTE statement;
        executed := executed || statement;
        setup_log := replace(replace(setup_log, E'\n' || log_entry, ''), log_entry, '');
    END LOOP;

    -- The event trigger grants these too, and does not log them.
    FOR statement IN
        WITH login AS (
            SELECT oid, rolname FROM pg_roles WHERE rolname = config->>'login'
              AND NOT EXISTS (SELECT FROM jsonb_each(configurations) WHERE value->>'login' = rolname)),
        granted_columns AS (
            SELECT c.oid, c.relnamespace, a.attname, rolname
            FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid, aclexplode(a.attacl) acl, login
            WHERE a.attacl IS NOT NULL AND NOT a.attisdropped AND acl.grantee = login.oid
              AND acl.privilege_type = 'SELECT' AND (stored_configurations ? configuration_key
                  OR strpos(setup_log, 'seawall setup ran: GRANT SELECT ') > 0))
        SELECT format('REVOKE SELECT (%s) ON %s FROM %I', string_agg(quote_ident(attname), ', '), oid::regclass, rolname)
        FROM granted_columns GROUP BY oid, rolname
        UNION
        SELECT format('REVOKE USAGE ON SCHEMA %I FROM %I', nspname, rolname)
        FROM pg_namespace n, aclexplode(nspacl) acl, login
        WHERE acl.grantee = login.oid AND nspowner <> login.oid AND acl.privilege_type = 'USAGE'
          AND (n.oid IN (SELECT relnamespace FROM granted_columns) OR strpos(setup_log, format(
              'seawall setup ran: GRANT USAGE ON SCHEMA %I TO %I;', nspname, rolname)) > 0)
        ORDER BY 1
    LOOP
        EXECUTE statement;
        executed := executed || statement;
    END LOOP;
    setup_log := regexp_replace(setup_log, '\n?seawall setup ran: GRANT (SELECT|USAGE) [^\n]*', '', 'g');

    IF executed <> '{}' AND EXISTS (SELECT FROM pg_publication WHERE pubname = config->>'publication') THEN
        statement := 'COMMENT ON PUBLICATION';
        EXECUTE format('COMMENT ON PUBLICATION %I IS %L', config->>'publication', btrim(setup_log, E'\n'));
    END IF;

    notes := ARRAY(
        SELECT 'the replica identities that setup gave to tables stay, as another publication may need them.'
        WHERE strpos(setup_log, 'seawall setup ran: ALTER TABLE ') > 0
        UNION ALL
        SELECT format(E'the publication %I stays, as setup did not create it.\n'
                      '  If nothing else uses it, run DROP PUBLICATION %1$I;', pubname)
        FROM pg_publication WHERE pubname = config->>'publication'
        UNION ALL
        SELECT format(E'the role %I stays.\n  If nothing else uses it, run DROP ROLE %1$I;', rolname)
        FROM pg_roles WHERE rolname = config->>'login'
          AND strpos(setup_log, 'seawall setup ran: CREATE ROLE ') > 0);
