"""Each comparison of an audit has a module here, which takes values and gives facts.

replies, absence   a reply against what the agent saved
inputs             the user's saved words and the tools' saved results against the requests
history            one request against the one before it
summaries          a compaction's summary against the file and the next request
gateway            a gateway's near side against its far side
notes, cache       what else went wrong, without any loss

Three modules serve the others. `saved_run` answers questions about one copy, `copies` reconciles
several copies, and `cuts` tells how a text arrived. What a later request has to carry back is in
`auditor/passback.py`, beside the providers' rules.
"""
