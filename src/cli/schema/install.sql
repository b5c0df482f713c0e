-- Creates or updates the other objects of the schema seawall.
    IF schema_state = 'writable' THEN
        -- pg_dump neither locks a materialized view nor dumps its rows, and a restore refreshes it.
        -- gen_random_uuid() has 122 bits from a cryptographic generator.
        IF NOT EXISTS (SELECT FROM pg_class WHERE oid = to_regclass('seawall.cache_secret') AND relispopulated) THEN
            statement := 'CREATE MATERIALIZED VIEW seawall.cache_secret';
            CREATE MATERIALIZED VIEW IF NOT EXISTS seawall.cache_secret AS
                SELECT sha256(uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid())
                              || uuid_send(gen_random_uuid())) AS secret;
            REFRESH MATERIALIZED VIEW seawall.cache_secret;
            executed := executed || (statement || ' ...');
        END IF;

        FOR statement, definition IN
            SELECT substring(source FROM '^[^(]*'), source
            FROM unnest(function_definitions) source, substring(source FROM 'seawall\.(\w+)') name
            WHERE (name <> 'read_verifiers' OR has_table_privilege('pg_authid', 'SELECT'))
              AND NOT EXISTS (
                SELECT FROM pg_proc WHERE pronamespace = 'seawall'::regnamespace AND proname = name
                                      AND prosrc = split_part(source, '$body$', 2))
        LOOP
            EXECUTE definition;
            executed := executed || (statement || ' ...');
        END LOOP;

        IF to_regproc('seawall.read_verifiers') IS NULL THEN
            notes := notes || format(
                E'seawall.read_verifiers() is left out, because %I may not read pg_authid.\n'
                '  Add each of roles to the passfile of postgres =; seawall check prints the lines.',
                current_user);
        END IF;
    ELSE
        notes := notes || format(
            E'the schema seawall is left %s, because %I may not %s it.\n'
            '  It provides password verifiers, the secret for Redis and the event trigger. %s',
            VARIADIC CASE WHEN schema_state = 'absent'
                THEN ARRAY['out', current_user::text, 'create', 'The admin needs CREATE on the database.']
                ELSE ARRAY['unchanged', current_user::text, 'modify', 'Run setup as a superuser.'] END);
    END IF;
