"""NEF-TGN (Makarov et al., 2021). TGN, JODIE and DyRep are this model with other switches."""

from collections.abc import Mapping
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from distgraph.config.model import ModelOptions
from distgraph.models.base import LateRows, Output, StreamModel
from distgraph.models.embedding import Embedder
from distgraph.models.layers import Lookup, gather, masked_mean, mlp
from distgraph.models.nef import NefGenerator
from distgraph.models.retrieval import Retrieval
from distgraph.models.statistics_code import pair_code
from distgraph.models.updater import Updater
from distgraph.sampling.plan import Messages, Plan, SlotWalks
from distgraph.sampling.scales import Scales


class NefTgn(StreamModel):
    def __init__(self, options: ModelOptions, scales: Scales) -> None:
        super().__init__(options, scales)
        width = options.width
        self.updater = Updater(options, scales)
        self.embedder = Embedder(options, scales)
        self.row_widths = {
            "current": self.updater.current_width,
            "pending": self.updater.pending_width,
        }
        if options.nef.used:
            self.nef = NefGenerator(options, scales)
        self.retrieval = Retrieval(options)
        # The paper's encoder finds distinct values, and a second hop has K times the queries.
        plain_walks = not options.nef.used or options.nef.encoder == "mlp"
        # A subclass must say so for itself.
        self.takes_padding = type(self) is NefTgn and plain_walks and options.neighbour_hops <= 1

        inputs = 2 * width + options.nef.width * options.nef.in_decoder
        if options.statistics:
            self.pair_code = pair_code(scales)
            inputs += self.pair_code.width
        self.decoder = mlp(inputs, *[width] * (options.decoder_layers - 1), 1)

    def forward(self, plan: Plan[Tensor], rows: Mapping[str, Tensor]) -> Output:
        current, own = rows["current"], self._own_rows(plan, rows)
        states = self.updater.states(current)
        own_states = own.through(self.updater.states)

        embeddings = None
        if plan.scored or self.options.message_peer == "embedding":
            hops = plan.queries.neighbours
            edge_nef = self._nef_of(hops[0].walks) if hops else None
            embeddings = self.embedder(
                plan.queries, states, own_states, plan.node_features, edge_nef
            )
        pair_nef = None if plan.pairs.walks is None else self.nef(plan.pairs.walks)

        late = LateRows(partial(self._new_rows, plan, own, states, embeddings, pair_nef))
        new_rows = late if type(self) is NefTgn else dict(late)  # a subclass may change them
        if embeddings is None or not plan.scored:
            return Output(rows=new_rows)

        extra_loss = self.retrieval.loss(embeddings, plan.pairs)
        if self.options.decoder_input == "state":
            embeddings = own_states.values()
        ends = gather(embeddings, plan.pairs.ends)  # [P, 2, D]
        evidence = [ends.flatten(1)] + ([] if pair_nef is None else [pair_nef])
        if plan.pairs.statistics is None:
            logits = self.decoder(torch.cat(evidence, dim=1))
        else:
            logits = self.pair_code.through(self.decoder, plan.pairs.statistics, *evidence)
        return Output(logits.squeeze(1), embeddings, new_rows, extra_loss)

    def update(self, pending: Tensor, messages: Messages[Tensor]) -> Tensor:
        return self.updater(pending, messages, self._nef_of(messages.walks))

    def _own_rows(self, plan: Plan[Tensor], rows: Mapping[str, Tensor]) -> Lookup:
        """Return the queries' rows. Training recomputes them, so that the updater learns."""
        current, queries = rows["current"], plan.queries
        if plan.pending is None or queries.pending_row is None:
            return Lookup(current, queries.row)
        recomputed = F.pad(self.update(rows["pending"], plan.pending), (0, 0, 1, 0))
        return Lookup(recomputed, queries.pending_row)

    def _nef_of(self, slots: SlotWalks[Tensor] | None) -> Tensor | None:
        return None if slots is None else self.nef.of_slots(slots)

    def _new_rows(
        self,
        plan: Plan[Tensor],
        own: Lookup,
        states: Tensor,
        embeddings: Tensor | None,
        pair_nef: Tensor | None,
    ) -> dict[str, Tensor]:
        writes = plan.writes
        node, other = writes.ends.unbind(1)
        if embeddings is not None and self.options.message_peer == "embedding":
            peer = gather(embeddings, other)
        else:
            peer = masked_mean(gather(states, writes.peers), writes.messages.edges.real)
        kept = [own.take(node), peer]
        if pair_nef is not None and self.options.nef.reused_in_messages:
            kept.append(gather(pair_nef, writes.pair))
        pending = torch.cat(kept, dim=1)
        return {"pending": pending, "current": self.update(pending, writes.messages)}
