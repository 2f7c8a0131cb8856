// What one model's running totals say of the last seconds: its speed, each device's work, and what holds it back.

import { sum } from "./format.js";

export const RATES_KEPT = 60;
const WORK_SAMPLES = 5;
const NOTABLE_LAG = 0.15; // of a step

export class Activity {
  rates = []; // tokens/s between each two looks
  #last = null;
  #samples = [new Map()]; // of the devices by address, from the looks at which they had worked; the first is all zeros

  add(seconds, model) {
    if (this.#last) this.rates.push(Math.max(model.generated_tokens - this.#last.tokens, 0) / (seconds - this.#last.seconds));
    this.rates = this.rates.slice(-RATES_KEPT);
    this.#last = { seconds, tokens: model.generated_tokens };

    const computed = (devices) => sum([...devices].map((device) => device.computing_seconds));
    const gain = computed(model.devices) - computed(this.#samples.at(-1).values());
    if (gain < 0) this.#samples = [new Map()]; // it was loaded anew
    if (gain) this.#samples = [...this.#samples.slice(1 - WORK_SAMPLES), new Map(model.devices.map((each) => [each.address, each]))];
  }

  /** Seconds of computing and of waiting, when the swarm last worked. */
  work(address) {
    const [before, now] = [this.#samples[0].get(address), this.#samples.at(-1).get(address)];
    const gain = (field) => (now?.[field] ?? 0) - (before?.[field] ?? 0);
    return { computing: gain("computing_seconds"), waiting: gain("waiting_seconds") };
  }

  /** The device that keeps others idle longest, and for what part of their time. With no address, it is the links. */
  drag(replicas) {
    const lags = replicas.flatMap((stages) => {
      const works = stages.map((stage) => stage.map(({ address }) => ({ address, ...this.work(address) })));
      for (const stage of works) stage.sort((one, other) => other.computing - one.computing);
      const slowest = works.map(([first]) => first).sort((one, other) => other.computing - one.computing);
      const whole = sum(slowest.map(({ computing, waiting }) => computing + waiting));
      const lag = ([first, second]) => second && { address: first.address, part: (first.computing - second.computing) / whole };
      const links = { part: sum(slowest.map(({ waiting }) => waiting)) / whole };
      return [...works.map(lag), lag(slowest), links.part > 0.5 && links];
    });
    return lags.filter((lag) => lag?.part > NOTABLE_LAG).sort((one, other) => other.part - one.part)[0];
  }
}
