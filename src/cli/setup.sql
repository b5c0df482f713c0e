-- Fixes `prerequisites`, and logs each executed statement in the publication's comment for teardown.
-- The lines of that comment are a stored format.
    IF prerequisites @> '[{"severity": "error"}]' THEN
        RAISE EXCEPTION 'setup is refused, and nothing was changed' USING DETAIL = (
            SELECT string_agg(format(E'%s.\n  %s', message, fix), E'\n' ORDER BY step, message)
            FROM jsonb_to_recordset(prerequisites) AS (step int, severity text, message text, fix text)
            WHERE severity = 'error');
    END IF;

    IF schema_state = 'foreign' THEN
        RAISE EXCEPTION 'setup is refused, and nothing was changed' USING DETAIL = format(
            E'the schema seawall exists, but setup did not create it as %I or as a superuser.\n'
            '  Rename it or drop it. If another admin ran setup, use that admin again.', current_user);
    END IF;

    FOR statement IN
        SELECT fix FROM jsonb_to_recordset(prerequisites) AS (step int, severity text, fix text)
        WHERE severity = 'fixable' ORDER BY step, fix
    LOOP
        EXECUTE statement;
        -- A GRANT by a role that may not give it only warns.
        IF statement ~ '^GRANT CONNECT ' AND NOT has_database_privilege(
                config->>'login', current_database(), 'CONNECT')
            OR statement ~ '^GRANT EXECUTE ' AND NOT has_function_privilege(
                config->>'login', substring(statement FROM 'FUNCTION (.*?\))'), 'EXECUTE')
            OR statement ~ '^GRANT USAGE ' AND NOT has_schema_privilege(
                config->>'login', substring(statement FROM 'SCHEMA ((?:"[^"]*")+|\w+)')::regnamespace, 'USAGE') THEN
            RAISE insufficient_privilege USING MESSAGE = 'permission denied';
        END IF;
        executed := executed || statement;
    END LOOP;

    IF executed <> '{}' THEN
        statement := 'COMMENT ON PUBLICATION';
        EXECUTE format('COMMENT ON PUBLICATION %I IS %L', config->>'publication', concat_ws(E'\n',
            (SELECT obj_description(oid, 'pg_publication') FROM pg_publication
             WHERE pubname = config->>'publication'),
            (SELECT string_agg(format('seawall setup ran: %s;', executed_statement), E'\n') FROM unnest(executed) executed_statement)));
    END IF;

    notes := ARRAY(
        SELECT format(E'%s.\n  %s', message, fix)
        FROM jsonb_to_recordset(prerequisites) AS (step int, severity text, message text, fix text)
        WHERE severity IN ('warning', 'info') ORDER BY step, message);
