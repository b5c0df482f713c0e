-- Ends the block of setup or teardown: reports the executed statements, or why `statement` failed.
    FOREACH statement IN ARRAY executed LOOP
        RAISE NOTICE 'ran: %;', statement;
    END LOOP;
    IF executed = '{}' THEN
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
                WHEN statement ~ '^(\w+ (ON )?PUBLICATION|ALTER TABLE)' THEN
                    'the admin must own the publication and its tables: GRANT their owner TO the admin.'
                WHEN statement ~ '^\w+ (CONNECT|EXECUTE|USAGE|SELECT) ' THEN
                    'the owner of that object, or the provider, has to run the statement.'
                ELSE 'the admin needs CREATEROLE, and ADMIN OPTION on a role that it grants or revokes.' END;
