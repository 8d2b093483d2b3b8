import {get} from '../api.js';
import {chart} from '../chart.js';
import {h} from '../dom.js';
import {matches} from '../format.js';
import {choices, heading, kindChoices, search} from '../parts.js';

const lengths = [['1m', '1 min'], ['5m', '5 min'], ['', '15 min'], ['1h', '1 h'], ['6h', '6 h'], ['24h', '1 day'], ['168h', '1 week']];

export default {
  title: () => 'Timeline',
  interval: 2000,
  incomplete: data => data.unread > 0,
  load: ({parameters: {last, kind}}) => get('timeline', {last, kind}),
  view(timeline, {parameters: {last, kind, q}}) {
    const lanes = timeline.lanes.filter(lane => matches(q, [lane.host]));
    const nothing = timeline.lanes.length ? ['No host matches'] :
      kind === 'run' ? ['You had no runs in that time', 'Choose a longer time, or start one with `lull run`.'] :
      ['None of your batches ran in that time', 'Choose a longer time, or start one with `lull submit`.'];
    return [
      heading('Timeline', kindChoices(), choices('The last', 'last', last, lengths), search('Filter hosts')),
      h('section.whole', null, chart({...timeline, lanes}, nothing)),
    ];
  },
};
