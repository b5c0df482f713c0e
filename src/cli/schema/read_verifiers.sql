-- The test of session_user also holds after pg_restore --no-privileges, which lets PUBLIC execute.
CREATE OR REPLACE FUNCTION seawall.read_verifiers() RETURNS TABLE (role_name name, verifier text)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $body$
    SELECT rolname, rolpassword FROM pg_authid
    WHERE rolname = ANY (ARRAY(
        SELECT jsonb_array_elements_text(value->'roles')::name FROM jsonb_each(seawall.get_configurations())
        WHERE value->>'login' = session_user))
$body$
