-- Run-time prerequisites on the server. It continues the query that prerequisites.h describes.
WITH capacity(resource, setting, used_count, max_count) AS (
    SELECT 'replication slots', 'max_replication_slots', count(*),
           current_setting('max_replication_slots')::int FROM pg_replication_slots
    UNION ALL
    SELECT 'WAL senders', 'max_wal_senders', count(*),
           current_setting('max_wal_senders')::int FROM pg_stat_replication)
SELECT 1 AS step, 'warning' AS severity,
       format('%s of %s %s are in use, and each node needs one', used_count, max_count, resource) AS message,
       format('Raise %s and restart PostgreSQL, or free one.', setting) AS fix
FROM capacity, config WHERE needs_change_stream AND used_count >= max_count
UNION ALL
SELECT 2, 'warning', 'the server is a standby, so row changes cannot be followed',
       'Point postgres = at the primary.'
FROM config WHERE needs_change_stream AND pg_is_in_recovery()
UNION ALL
SELECT 3, 'warning',
       'synchronous_standby_names has *, which would make Seawall a synchronous standby, so it will '
       'not follow row changes',
       'List the standbys there by name.'
FROM config WHERE needs_change_stream AND current_setting('synchronous_standby_names') ~ '\*'
UNION ALL
SELECT 4, 'info', format('the login %I is a superuser, which Seawall has no need of', rolname),
       'Name a role of its own in postgres =, and let seawall setup create it.'
FROM pg_roles WHERE rolname = session_user AND rolsuper
UNION ALL
SELECT 5, 'info',
       'the event trigger is missing, so a migration that removes the primary key of a published table '
       'makes its UPDATE and DELETE fail',
       'Run seawall setup as an admin who may create event triggers.'
FROM config WHERE needs_change_stream AND NOT has_event_trigger
