-- Drops the schema seawall, and with it the event triggers, unless another configuration uses it.
    IF schema_state = 'writable' AND configurations = '{}' THEN
        statement := 'DROP SCHEMA seawall CASCADE';
        SET LOCAL client_min_messages = warning;
        EXECUTE statement;
        SET LOCAL client_min_messages = notice;
        executed := executed || statement;
        schema_state := 'absent';
    ELSIF schema_state <> 'absent' THEN
        notes := notes || format('the schema seawall stays, because %s.', CASE WHEN schema_state = 'writable'
            THEN 'a configuration with another login or publication uses it'
            ELSE format('setup did not create it as %I', current_user) END);
    END IF;
