SET default_transaction_isolation = 'read committed';
SET idle_in_transaction_session_timeout = '2s';
SET idle_session_timeout = '5s';
SET lock_timeout = '4s';
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') IN ('off', 'local');
