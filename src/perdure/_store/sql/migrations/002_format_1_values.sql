-- Format 1 had no tags, so a key "$perdure" in it is the user's. With its $ as \u0024 it is the same JSON, and no tag.
update perdure.runs set
  input = replace(input, '"$perdure', '"\u0024perdure'),
  outcome = replace(outcome, '"$perdure', '"\u0024perdure'),
  context = replace(context, '"$perdure', '"\u0024perdure'),
  notes = replace(notes, '\"$perdure', '\"\\u0024perdure')  -- this form is for a value's text inside a JSON string
where input like '%"$perdure%' or outcome like '%"$perdure%' or context like '%"$perdure%' or notes like '%"$perdure%';

-- A detail may hold a cursor or a late result. A writer's key lies ahead of those, is not JSON, and must never change.
update perdure.calls set
  input = replace(input, '"$perdure', '"\u0024perdure'),
  outcome = case when kind = 'page' then replace(outcome, '\"$perdure', '\"\\u0024perdure')
    else replace(outcome, '"$perdure', '"\u0024perdure') end,
  detail = case when kind = 'group' or (detail like '%"late":[%' and detail not like '%"$perdure%"late":[%')
    then replace(detail, '\"$perdure', '\"\\u0024perdure') else detail end
where input like '%"$perdure%' or outcome like '%"$perdure%' or detail like '%"$perdure%';

update perdure.messages set
  body = case when kind = 'event' then replace(body, '"$perdure', '"\u0024perdure')
    else replace(body, '\"$perdure', '\"\\u0024perdure') end
where body like '%"$perdure%';

update perdure.schedules set definition = replace(definition, '\"$perdure', '\"\\u0024perdure');
