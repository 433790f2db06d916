// What the server sends, as far as the pages read it. The protos and `src/present.rs` say what each field means.
// A module is checked against these if it starts with `// @ts-check`.

type Child = Node | string | number | false | null | undefined | Child[];
type Attributes = Record<string, string | number | boolean | null | undefined | Record<string, string | number> | ((event: any) => unknown)>;
type Refresh = () => Promise<void>;

interface Failure { message: string; hint?: string; reason?: string; field?: string }
interface Status { text: string; tone: 'good' | 'bad' | 'warn' | 'busy' | 'idle' }
interface Count { status: Status; count: number }
interface Stored { digest: string; size: string }
interface InputFile { name: string; content: Stored }
type Amount = Record<string, string | undefined>;
interface Spending { measured?: Amount; assumed?: Amount; unknown?: number }
type Action = 'finish' | 'cancel' | 'abandon' | 'resume' | 'retry' | 'revert' | 'land';

interface Mission {
  id: string; title: string; state: string; status: Status; actions: Action[]; hold?: Failure; branch: string; updateTime: string;
  tasks: Task[]; batches: Batch[]; rowCounts: Count[]; verdict: string; spending?: Spending; budget?: { total?: Amount };
  tally?: { expected: number; observed: number };
  landing?: { target: string; commit: string };
  graph?: { result?: Candidate; commit: string; checkRuns: number; waitsForOthers: boolean };
  spec: {
    holder: string; target: string; source: { url?: string; upload?: object };
    tasks: { prompt: string; inputs: InputFile[]; attempts: { id: string; approach: string }[] }[];
  };
}
interface Task {
  id: string; status: Status | null; actions: Action[]; failure?: Failure; attempts: Attempt[]; winner: string; pickedByPerson: boolean;
  assurance: string; assuranceStatus: Status | null; openQuestion: Question | null; baseScreenshots?: Screenshots;
  verdict?: { leader: string; reason: string; close: boolean; dispute: string; notes: string[]; standings: Standing[] };
  directions: { kind: string; state: string; sender: string; text: string; comments: LineComment[] }[];
}
interface Attempt {
  id: string; label: string; state: string; status: Status; mayPick: boolean; mayHear: boolean; commit: string; candidate?: Candidate;
  failure?: Failure; question: string; activity: string; activeSince?: string; duration?: string; spending?: Spending;
  scorecard?: { checks: Check[]; failure?: Failure }; screenshots?: Screenshots; retryingAfter: Failure | undefined; stoppedByBudget: boolean;
  report?: { summary: string; lastAction: string; usage?: Amount; denials: { tool: string; count: number; hint: string }[] };
}
interface Candidate { commit: string; tree: string; message: string; diff: Stored; stat: object }
interface Check { command: string; passed: boolean; timedOut: boolean; lastLine: string; lastLines: string; images: { path: string; content: Stored }[] }
interface Standing { attemptId: string; reason: string; grounds: string; judgeScore?: number; remarks: { topic: string; text: string }[] }
interface Question { text: string; choices: { behaviour: string }[] }
interface Batch { id: string; status: Status; taskIds: string[]; conflictingTaskIds: string[]; failure?: Failure }
interface Screenshots { pages: Screenshot[]; failure: string }
interface Screenshot { page: string; viewport: string; image: Stored; difference?: Stored; changed?: number; errors: string[] }
interface LineComment { attemptId: string; tree: string; path: string; line: number; removed: boolean; quote: string; text: string }
interface Job {
  id: string; taskId: string; attemptId: string; kind: string; host: string; status: Status; agent: string | null;
  startTime: string | null; finishTime: string | null; failure: Failure | null;
}
interface ItemRow {
  position: number; status: Status; item: { id: string; json: string };
  row?: { reason: string; output: string; host: string; commit: string; startTime?: string; endTime: string; evidence: { name: string; holds: boolean; detail: string }[] };
}
interface Entry { body: string; hash: string; event?: Record<string, any> }

type Point = [number, number];
interface Drawing { width: number; height: number; node: Point; places: Record<string, Point>; arrows: { from: string; to: string; points: Point[] }[] }
interface LiveView { mission: Mission; counts: Count[]; drawing: Drawing; undrawn: number; jobs: Job[]; hasMoreJobs: boolean }

interface GridSection { title: string; rows: { name: string; isTest: boolean; cells: Record<string, { passed: boolean; note: string } | undefined> }[] }
interface Previews { canStart: boolean; started: Record<string, { url?: string; failure?: Failure } | undefined> }
interface Comparison {
  mission: Mission; grid: GridSection[]; ballots: { marks: { attemptId: string; comment: string }[] }[];
  digest: string; unpickable: Record<string, string>; previews?: Previews | null;
}
interface DiffLine { old: number | null; new: number | null; spans: [string, string, boolean][] }
interface DiffFile {
  path: string; oldPath: string | null; basePath: string | null; isDeleted: boolean; isBinary: boolean; isFolded: boolean;
  notes: string[]; added: number; removed: number; hunks: DiffLine[][] | null;
}
interface Picture { blob?: Stored; attemptId?: string; path?: string; before?: boolean }

/** Where a comparison gets what is loaded only when it is shown: from the server, or from a report's own file. */
interface Loader {
  /** With no left attempt, from the base. */
  diff(left: Attempt | null, right: Attempt): Promise<DiffFile[]>;
  /** One file of that, either whole or only its changes. A report has none. */
  file?(left: Attempt | null, right: Attempt, file: DiffFile, whole: boolean): Promise<DiffFile>;
  /** A data URL. */
  picture(picture: Picture): Promise<string>;
}
/** A comment as it is shown. One without a sender is a draft. */
interface ShownComment extends LineComment { sender?: string }
/** What the viewer of a comparison may do. A report has none of it. */
interface Controls {
  buttons(attempt: Attempt): Child;
  answer(question: Question): Child;
  previews(attempts: Attempt[]): Child;
  drafts: LineComment[];
  comment: ((comment: LineComment) => void) | null;
}
