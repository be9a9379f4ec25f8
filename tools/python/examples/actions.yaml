actions:
  definitions:
    refund:
      input_schema:
        type: object
        additionalProperties: false
        required: [order, eur]
        properties: {order: {type: string}, eur: {type: number, minimum: 0}}
      destination: {type: external}
policies:
  approvals:
    rules:
      refunds: {actions: [refund], approver_groups: [finance]}
