gateways:
  local:
    connection:
      type: datafusion
      # warehouse: .vulcan/warehouse
      # memory_limit: 4GB
default_gateway: local

model_defaults:
  dialect: DIALECT
  start: DAY_1
  cron: '@daily'
