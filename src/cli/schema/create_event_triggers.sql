-- ENABLE ALWAYS makes a trigger fire under session_replication_role = replica too.
    IF schema_state = 'writable' THEN
        BEGIN
            FOR statement IN
                SELECT command
                FROM unnest('{ddl_command_end, sql_drop}'::text[]) event
                LEFT JOIN pg_event_trigger ON evtname = 'seawall_' || event, LATERAL (VALUES
                    (1, evtname IS NULL, format(
                        'CREATE EVENT TRIGGER seawall_%s ON %1$s EXECUTE FUNCTION seawall.handle_ddl_event()', event)),
                    (2, evtenabled IS DISTINCT FROM 'A', format('ALTER EVENT TRIGGER seawall_%s ENABLE ALWAYS', event))
                ) commands(step, is_needed, command)
                WHERE is_needed ORDER BY event, step
            LOOP
                EXECUTE statement;
                executed := executed || statement;
            END LOOP;
        EXCEPTION WHEN insufficient_privilege THEN
            notes := notes || format(
                E'the event trigger is left out, because %I may not create one.\n'
                '  Run setup after each migration. Before one removes the primary key of a published '
                'table, drop that table from the publication, or its UPDATE and DELETE will fail.', current_user);
        END;
    END IF;
