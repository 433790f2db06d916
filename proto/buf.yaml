version: v2
lint:
  use: [STANDARD]
  # As in Google's API guidelines, a call takes and returns the resource itself where it can.
  except: [RPC_REQUEST_RESPONSE_UNIQUE, RPC_REQUEST_STANDARD_NAME, RPC_RESPONSE_STANDARD_NAME]
# Checked against tests/upgrade/format-1-protos.binpb.gz. That is `buf build` of the released protos, with
# the three renames that CHANGELOG.md lists.
breaking:
  use: [WIRE_JSON, PACKAGE_SERVICE_NO_DELETE, RPC_NO_DELETE]
