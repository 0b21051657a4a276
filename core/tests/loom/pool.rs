//! Every chunk has exactly one owner, who sees all that the last one did.

use std::rc::Rc;

use loom::cell::Cell;
use loom::thread;

use crate::ring::{ChunkIndex, Pool, Producer, Refusal, Reuse, RingIndex};
use crate::support::{check, live, words};
use crate::wire::ThreadNumber;

/// A pool whose chunks each have a plain cell. loom reports two uses of one that are not ordered.
struct World {
    pool: Pool<'static>,
    owned: Vec<Cell<bool>>,
}

impl World {
    fn new(chunks: usize, rings: usize) -> Rc<World> {
        let pool = Pool::new(words(chunks), 1, &words(1)[0], rings);
        Rc::new(World { pool, owned: (0..chunks).map(|_| Cell::new(false)).collect() })
    }

    /// Checks that each chunk is either current or can be claimed, once.
    fn audit(&self, members: &[&Member]) {
        let sealed = std::iter::from_fn(|| self.pool.claim_sealed(RingIndex(0), Reuse::Any, 0).ok());
        let current = members.iter().filter_map(|member| member.chunk);
        let mut all = Vec::from_iter(sealed.take(self.owned.len() + 1).chain(current).map(ChunkIndex::index));
        all.sort_unstable();
        assert_eq!(all, Vec::from_iter(0..self.owned.len()));
    }
}

/// A thread's use of the pool.
struct Member {
    world: Rc<World>,
    ring: RingIndex,
    producer: Producer<'static>,
    chunk: Option<ChunkIndex>,
}

impl Member {
    /// One that has been through `fresh` chunks.
    fn new(world: &Rc<World>, ring: u32, fresh: usize) -> Member {
        let mut member = Member { world: world.clone(), ring: RingIndex(ring), producer: Producer::new(), chunk: None };
        (0..fresh).for_each(|_| member.switch(world.pool.claim_fresh(world.owned.len()).unwrap()));
        member
    }

    fn switch(&mut self, next: ChunkIndex) {
        assert!(!self.world.owned[next.index()].replace(true), "{next:?} has two owners");
        self.disown();
        self.producer.switch_to(self.world.pool.chunk(next), |_| 1);
        self.world.pool.advance(self.ring, self.chunk.replace(next), next);
    }

    fn disown(&self) {
        self.chunk.inspect(|chunk| assert!(self.world.owned[chunk.index()].replace(false)));
    }

    fn reuse(&mut self, reuse: Reuse) -> Result<ChunkIndex, Refusal> {
        let next = self.world.pool.claim_sealed(self.ring, reuse, 0)?;
        assert!(self.world.pool.chunk(next).commit().is_sealed(), "{next:?} is still being written");
        self.switch(next);
        Ok(next)
    }

    /// Moves on as often as it can, up to `times`.
    fn run(mut self, times: usize) -> Member {
        (0..times).for_each(|_| _ = self.reuse(Reuse::Any));
        self
    }

    fn retire(mut self) {
        self.disown();
        self.producer.seal();
        if let Some(last) = self.chunk.take() {
            self.world.pool.retire(self.ring, last);
        }
    }
}

#[test]
fn a_fresh_chunk_goes_to_one_thread() {
    check(3, || {
        let world = World::new(2, 1);
        let claims = [(); 3].map(|()| world.clone()).map(|world| thread::spawn(move || world.pool.claim_fresh(2)));
        let mut claimed = claims.map(|claim| claim.join().unwrap());
        claimed.sort_unstable();
        assert_eq!(claimed, [None, Some(ChunkIndex(0)), Some(ChunkIndex(1))]);
    });
}

#[test]
fn a_ring_reuses_its_own_chunks_while_another_steals_them() {
    check(1, || {
        let world = World::new(3, 2);
        let (owner, thief) = (Member::new(&world, 0, 3), Member::new(&world, 1, 0));
        let thief = thread::spawn(move || thief.run(1));
        let owner = owner.run(2);
        world.audit(&[&owner, &thief.join().unwrap()]);
    });
}

#[test]
fn a_chunk_is_stolen_as_soon_as_it_is_sealed() {
    check(3, || {
        let world = World::new(2, 2);
        let (mut owner, thief) = (Member::new(&world, 0, 1), Member::new(&world, 1, 0));
        let next = world.pool.claim_fresh(2).unwrap();
        let owner = thread::spawn(move || {
            owner.switch(next);
            owner
        });
        let thief = thread::spawn(move || thief.run(1));
        world.audit(&[&owner.join().unwrap(), &thief.join().unwrap()]);
    });
}

#[test]
fn a_thread_ends_while_another_takes_its_chunks() {
    check(1, || {
        let world = World::new(2, 2);
        let (ending, thief) = (Member::new(&world, 0, 2), Member::new(&world, 1, 0));
        let thief = thread::spawn(move || thief.run(2));
        ending.retire();
        world.audit(&[&thief.join().unwrap()]);
    });
}

#[test]
fn threads_pass_on_the_chunks_of_ended_ones() {
    check(2, || {
        let world = World::new(2, 2);
        [0, 1].map(|ring| Member::new(&world, ring, 1)).into_iter().for_each(Member::retire);
        let threads = [0, 1].map(|ring| Member::new(&world, ring, 0));
        let threads = threads.map(|member| thread::spawn(move || member.run(1).retire()));
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        world.audit(&[]);
    });
}

#[test]
fn a_slot_comes_with_an_empty_ring() {
    check(2, || {
        let (world, live) = (World::new(3, 1), live());
        let (_, slot, _) = live.claim_thread(1, || ThreadNumber(1)).unwrap();
        let (ending, mut next) = (Member::new(&world, 0, 2), Member::new(&world, 0, 0));
        let fresh = world.pool.claim_fresh(3).unwrap();
        let ending = thread::spawn(move || {
            ending.retire();
            live.retire_thread(slot, 0);
        });
        let next = thread::spawn(move || {
            live.claim_thread(2, || ThreadNumber(2))?;
            next.switch(fresh);
            Some(next.run(1))
        });
        ending.join().unwrap();
        if let Some(next) = next.join().unwrap() {
            world.audit(&[&next]);
        }
    });
}

#[test]
fn a_ring_changes_hands_while_another_steals_from_it() {
    check(1, || {
        let world = World::new(3, 2);
        Member::new(&world, 0, 1).retire();
        // The thief has the ended thread's chunk, which a stale view of the ring still begins with.
        let thief = Member::new(&world, 1, 0).run(1);
        let next = thread::spawn({
            let world = world.clone();
            move || Member::new(&world, 0, 2)
        });
        let thief = thread::spawn(move || thief.run(1));
        let next = next.join().unwrap();
        world.audit(&[&next, &thief.join().unwrap()]);
    });
}

#[test]
fn a_chunk_is_not_reused_before_it_is_saved() {
    check(3, || {
        let world = World::new(2, 1);
        let mut member = Member::new(&world, 0, 2);
        let writer = thread::spawn({
            let world = world.clone();
            move || {
                assert!(!world.owned[0].get());
                let commit = world.pool.chunk(ChunkIndex(0)).read(&mut [[0; 8]]).unwrap();
                assert_eq!((commit.is_sealed(), commit.lap()), (true, 1));
                world.pool.mark_saved(ChunkIndex(0), commit.lap());
            }
        });
        let claims = thread::spawn(move || ([(); 2].map(|()| member.reuse(Reuse::Saved)), member));
        writer.join().unwrap();
        let (claims, mut member) = claims.join().unwrap();
        let mut claims = Vec::from_iter(claims.into_iter().chain([member.reuse(Reuse::Saved)]));
        claims.retain(|&claim| claim != Err(Refusal::Unsaved));
        assert_eq!(claims, [Ok(ChunkIndex(0))]);
        // What was saved was the chunk's last lap, not this one.
        world.pool.mark_saved(ChunkIndex(1), 1);
        assert_eq!([(); 2].map(|()| member.reuse(Reuse::Saved)), [Ok(ChunkIndex(1)), Err(Refusal::Unsaved)]);
    });
}
