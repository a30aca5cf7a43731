-- What version 2 changes in the tables of version 1. The functions are replaced afterwards.

-- Waits for the calls that write, and holds off new ones.
SELECT lock_for('store');

ALTER TABLE jobs ADD COLUMN is_in_hand boolean, ADD COLUMN for_handler bytea;
ALTER TYPE push ADD ATTRIBUTE for_handler bytea;
ALTER TABLE groups ADD COLUMN has_left_line boolean NOT NULL DEFAULT false;
CREATE INDEX ON groups (queue, paused_until) WHERE paused_until IS NOT NULL;
ALTER TABLE arrivals RENAME job TO serial;

-- Its answer has another type now.
DROP FUNCTION change_listed;
-- They have other parameters now, or are gone.
DROP FUNCTION is_finished, check_batches, admit_pushes, post_news, spread_news;

-- Version 1 stored its defaults as if they were chosen. Clients read a queue's definition by the same rule.
UPDATE queues SET settings = settings || '{"lease": null}' WHERE settings->'lease' = '{"secs": 300, "nanos": 0}';
UPDATE queues SET settings = jsonb_set(settings, '{keep_cancelled,max_count}', 'null')
WHERE settings->'keep_cancelled' = '{"max_count": 1000, "max_age": null}';
