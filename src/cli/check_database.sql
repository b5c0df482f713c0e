    IF current_database() <> config->>'database' THEN
        RAISE EXCEPTION 'this is the database %, but the configuration is for %',
            quote_ident(current_database()), quote_ident(config->>'database')
            USING HINT = 'Nothing was changed. Connect to the database that postgres = names.';
    END IF;
