-- For wrk, from http_load.py: sends one query, and counts the answers by their status.
wrk.method = "POST"
wrk.body = '[{"$data": "acme:east.db#sales"}, {"$data": "acme:west.db#sales"}]'

local threads = {}
answered, refused, other = 0, 0, 0

function setup(thread)
  table.insert(threads, thread)
end

function response(status)
  if status == 200 then
    answered = answered + 1
  elseif status == 503 then
    refused = refused + 1
  else
    other = other + 1
  end
end

function done(summary)
  local thread, errors = threads[1], summary.errors
  local lost = errors.connect + errors.read + errors.write + errors.timeout
  print(thread:get("answered"), thread:get("refused"), thread:get("other") + lost)
end
